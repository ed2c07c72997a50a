//! The `melra-guard` binary: a guard and nothing else, for programs that embed MELRA and cannot act as their own guard.

fn main() -> std::process::ExitCode {
    melra_adapters::guard_main()
}
