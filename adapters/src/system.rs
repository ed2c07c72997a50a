//! Facts about the machine.

use std::{num::NonZero, sync::LazyLock};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Output, Permit, Verdict},
    operation::{Operation, SystemAction},
};
use serde::Serialize;

/// Counted once, because the count reads cgroup files.
static CPU_COUNT: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

#[derive(Debug, Clone, Copy, Default)]
pub struct SystemAdapter;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Info<'a> {
    platform: &'a str,
    release: &'a str,
    architecture: &'a str,
    hostname: &'a str,
    cpu_count: usize,
    #[serde(flatten)]
    memory: Memory,
    runtime_version: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    total_memory_bytes: u64,
    free_memory_bytes: u64,
}

#[async_trait]
impl Adapter for SystemAdapter {
    async fn dispatch(&self, permit: Permit, _leash: DispatchHandle) -> Result<Output, Fault> {
        let Operation::System { action: SystemAction::Info } = permit.operation() else {
            return Err(Fault::Refused("operation_kind_mismatch".into()));
        };
        let names = rustix::system::uname();
        let info = Info {
            platform: match std::env::consts::OS {
                "macos" => "darwin",
                other => other,
            },
            release: &names.release().to_string_lossy(),
            architecture: match std::env::consts::ARCH {
                "x86_64" => "x64",
                "aarch64" => "arm64",
                other => other,
            },
            hostname: &names.nodename().to_string_lossy(),
            cpu_count: *CPU_COUNT,
            memory: memory()?,
            runtime_version: melra_core::VERSION,
        };
        Output::new(&info, Verdict::Succeeded)
    }
}

#[cfg(target_os = "linux")]
fn memory() -> Result<Memory, Fault> {
    let system = rustix::system::sysinfo();
    let bytes = |units| u64::try_from(u128::from(units) * u128::from(system.mem_unit)).unwrap_or(u64::MAX);
    Ok(Memory { total_memory_bytes: bytes(system.totalram), free_memory_bytes: bytes(system.freeram) })
}

#[cfg(not(target_os = "linux"))]
fn memory() -> Result<Memory, Fault> {
    let mut system = sysinfo::System::new().map_err(|error| Fault::Refused(format!("system_unreadable: {error}")))?;
    system.refresh_memory();
    Ok(Memory { total_memory_bytes: system.total_memory(), free_memory_bytes: system.free_memory() })
}
