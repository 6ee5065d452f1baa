//! The versions that lecture notes give. Each test finds the fault in one, on the smallest network
//! that has it, and proves Convoke's version on the same.

mod elections;
mod searches;
mod waves;
