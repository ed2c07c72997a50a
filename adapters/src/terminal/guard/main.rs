//! A guard and nothing else, for programs that embed MELRA and cannot be their own.

fn main() -> std::process::ExitCode {
    melra_adapters::guard_main()
}
