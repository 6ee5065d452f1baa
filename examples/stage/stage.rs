//! A flow whose middle stage runs on boards. The PC and the firmware share this file.

use convoke_core::flow::shape::{Made, Nothing, One};
use convoke_core::flow::{Flow, Stage, Stages};

pub(crate) type Samples = [i16; 16];

/// The graph, and its stages.
pub(crate) struct Power {
    pub(crate) flow: Flow,
    #[allow(dead_code, reason = "only the PC has code for the ends")]
    pub(crate) ends: (Stage<(), Made<Samples>, true>, Stage<u64, Nothing, true>),
    power: Stage<Samples, One<u64>>,
}

impl Power {
    pub(crate) fn new() -> Self {
        let mut flow = Flow::new();
        let (samples, power, total) =
            (flow.source("samples"), flow.stage("power"), flow.sink("total"));
        flow.connect(samples, power);
        flow.connect(power, total);
        flow.spread(power);
        Self { flow, ends: (samples, total), power }
    }

    pub(crate) fn stage(&self) -> impl Stages {
        self.power.with(async |samples: Samples| {
            samples.iter().map(|&x| u64::from(x.unsigned_abs()).pow(2)).sum()
        })
    }
}
