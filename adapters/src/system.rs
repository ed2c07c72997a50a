//! The adapter of the `system` kind, which reports facts about the machine.

use std::{num::NonZero, sync::LazyLock};

use async_trait::async_trait;
use melra_core::{
    adapter::{Adapter, DispatchHandle, Fault, Output, Permit, Verdict},
    operation::{Operation, SystemAction},
};
use serde::Serialize;

/// The number of CPUs that this process may use. It is counted once, because the count reads cgroup files.
static CPU_COUNT: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));

/// Answers `system info`.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemAdapter;

/// The result of `system info`. The platform and the architecture are spelt as Node.js spells them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SystemInfo<'a> {
    platform: &'a str,
    /// The version of the operating system's kernel.
    release: &'a str,
    architecture: &'a str,
    hostname: &'a str,
    cpu_count: usize,
    #[serde(flatten)]
    memory: MemoryInfo,
    /// MELRA's own version.
    runtime_version: &'a str,
}

/// The size of the machine's RAM.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MemoryInfo {
    total_memory_bytes: u64,
    free_memory_bytes: u64,
}

#[async_trait]
impl Adapter for SystemAdapter {
    async fn dispatch(&self, permit: Permit, _handle: DispatchHandle) -> Result<Output, Fault> {
        let Operation::System { action: SystemAction::Info } = permit.operation() else {
            return Err(Fault::Refused("operation_kind_mismatch".into()));
        };

        let uname = rustix::system::uname();
        let info = SystemInfo {
            platform: match std::env::consts::OS {
                "macos" => "darwin",
                other => other,
            },
            release: &uname.release().to_string_lossy(),
            architecture: match std::env::consts::ARCH {
                "x86_64" => "x64",
                "aarch64" => "arm64",
                other => other,
            },
            hostname: &uname.nodename().to_string_lossy(),
            cpu_count: *CPU_COUNT,
            memory: read_memory_info()?,
            runtime_version: melra_core::VERSION,
        };
        Output::new(&info, Verdict::Succeeded)
    }
}

#[cfg(target_os = "linux")]
fn read_memory_info() -> Result<MemoryInfo, Fault> {
    let system = rustix::system::sysinfo();
    let bytes = |units| u64::try_from(u128::from(units) * u128::from(system.mem_unit)).unwrap_or(u64::MAX);
    Ok(MemoryInfo { total_memory_bytes: bytes(system.totalram), free_memory_bytes: bytes(system.freeram) })
}

#[cfg(not(target_os = "linux"))]
fn read_memory_info() -> Result<MemoryInfo, Fault> {
    let mut system = sysinfo::System::new().map_err(|error| Fault::Refused(format!("system_unreadable: {error}")))?;
    system.refresh_memory();
    Ok(MemoryInfo { total_memory_bytes: system.total_memory(), free_memory_bytes: system.free_memory() })
}
