//! What this host is, and how fast.

use std::hint::black_box;
use std::time::{Duration, Instant};

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::protocol::{Event, Machine};

const TRIAL: Duration = Duration::from_millis(100);

/// Those that this process may use.
pub(super) fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}

pub(super) async fn describe() -> Event {
    let measure = || {
        let wanted = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system =
            System::new_with_specifics(wanted.with_memory(MemoryRefreshKind::everything()));
        let brand = system.cpus().first().map_or("", |cpu| cpu.brand()).trim();
        Machine {
            name: System::host_name().unwrap_or_default(),
            processor: format!("{brand} {}", System::cpu_arch()).trim().into(),
            cores: cores(),
            memory_bytes: system.total_memory(),
            load: System::load_average().one,
            megaflops: megaflops(),
        }
    };
    let measured = tokio::task::spawn_blocking(measure).await;
    measured.map_or_else(|error| Event::Refused(error.to_string()), Event::Machine)
}

/// By the wall clock, so a busy host is as slow as a task would find it.
fn megaflops() -> f64 {
    const N: usize = 32;
    let (factor, started, mut products) = ([[0.5f64; N]; N], Instant::now(), 0);
    while started.elapsed() < TRIAL {
        let (factor, mut product) = (black_box(&factor), [[0.0; N]; N]);
        for (row, left) in product.iter_mut().zip(factor) {
            for (left, right) in left.iter().zip(factor) {
                row.iter_mut().zip(right).for_each(|(sum, right)| *sum += left * right);
            }
        }
        black_box(product);
        products += 1;
    }
    (2 * N * N * N * products) as f64 / started.elapsed().as_secs_f64() / 1e6
}
