//! Sets the process up for work that needs the async runtime: logging, job control, and the runtime itself.

use tracing_subscriber::{
    EnvFilter,
    filter::{LevelFilter, Targets},
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::{environment, failure::Failure, job_control};

/// Runs `work` to its end. A process calls this at most once.
pub(crate) fn run_async<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    start_logging();
    job_control::hand_over_before_stopping().map_err(|error| Failure::io("listening for signals", error))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Failure::io("starting", error))?;
    let result = runtime.block_on(work);
    // A blocked read of the terminal, or a stuck file system, must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// Logs to stderr at the level that `MELRA_LOG` asks for, except for libraries whose logs could hold secrets.
fn start_logging() {
    // An upgrade of the store can take a while, so its progress is shown by default.
    let directives = environment::variable("MELRA_LOG").unwrap_or_else(|| "warn,melra_store::migration=info".into());
    let requested = EnvFilter::builder().with_default_directive(LevelFilter::WARN.into()).parse_lossy(directives);
    // rmcp logs whole messages, and URLs even in its errors; the HTTP stack logs URLs at levels below error. These caps
    // are a filter of their own, because within one filter a more exact directive in MELRA_LOG would win.
    let caps = [("rmcp", LevelFilter::OFF), ("hyper_util", LevelFilter::ERROR), ("reqwest", LevelFilter::ERROR)];
    let cap_filter = Targets::new().with_default(LevelFilter::TRACE).with_targets(caps);
    let log = tracing_subscriber::fmt().with_env_filter(requested).with_writer(std::io::stderr);
    log.finish().with(cap_filter).init();
}
