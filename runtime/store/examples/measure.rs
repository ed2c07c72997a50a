//! Measures the store on the disk that holds `TMPDIR`. The argument is the number of tasks to fill it with.
#![allow(clippy::print_stdout)]

use std::{
    error::Error,
    fs::File,
    io::Write as _,
    path::Path,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, stream};
use melra_core::{
    id::CommitId,
    store::{Commit, Store, Write},
};
use melra_store::{LocalStore, footprint};
use uuid::Uuid;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Eight writes and about 2 KB: three records, their indexes and a counter.
fn task(number: usize) -> Commit {
    let id = Uuid::new_v4();
    let put = |key, bytes| Write::Put { key, value: vec![7; bytes] };
    let writes = vec![
        put(format!("task/{id}"), 600),
        put(format!("payload/{id}"), 300),
        put(format!("receipt/{id}"), 1000),
        put(format!("history/{number:016}"), 50),
        put(format!("open/{number:016}"), 50),
        Write::Delete { key: format!("open/{:016}", number.wrapping_sub(1)) },
        put("latest".into(), 50),
        Write::Count { key: "tasks".into(), by: 1, ceiling: None },
    ];
    Commit { id: CommitId(Uuid::new_v4()), expects: Vec::new(), writes }
}

async fn time(what: &str, mut work: impl AsyncFnMut(usize) -> Outcome) -> Outcome {
    let mut times = Vec::new();
    for round in 0..2000 {
        let start = Instant::now();
        work(round).await?;
        times.push(start.elapsed());
    }
    report(what, times);
    Ok(())
}

fn report(what: &str, mut times: Vec<Duration>) {
    times.sort();
    println!("{what:<34} median {:>9.1?}   p99 {:>9.1?}", times[times.len() / 2], times[times.len() * 99 / 100]);
}

async fn time_calls(home: &Path) -> Outcome {
    let holder = LocalStore::open(home, None)?;
    holder.is_holder().await?;
    let guest = LocalStore::open(home, None)?;
    for (role, store) in [("holder", &holder), ("guest", &guest)] {
        time(&format!("commit as {role}"), async |round| Ok(store.commit(task(round)).await.map(drop)?)).await?;
        time(&format!("get as {role}"), async |_| Ok(store.get("latest").await.map(drop)?)).await?;
    }
    guest.close().await;
    holder.close().await;
    Ok(())
}

async fn time_opening(home: &Path) -> Outcome {
    let [mut returned, mut answered, mut closed] = [const { Vec::new() }; 3];
    for _ in 0..21 {
        let start = Instant::now();
        let store = LocalStore::open(home, None)?;
        returned.push(start.elapsed());
        store.get("latest").await?;
        answered.push(start.elapsed());
        let start = Instant::now();
        store.close().await;
        closed.push(start.elapsed());
    }
    println!("{:<34} {:.1?}", "first open, to its first answer", answered.remove(0));
    report("open returns", returned);
    report("open, to its first answer", answered);
    report("close", closed);
    Ok(())
}

#[tokio::main]
async fn main() -> Outcome {
    let tasks = std::env::args().nth(1).map_or(Ok(100_000), |text| text.parse())?;
    let folder = tempfile::tempdir()?;
    let home = folder.path().join("home");
    let mut bare = File::create(folder.path().join("bare"))?;
    time("append 2 KB and fdatasync", async |_| Ok(bare.write_all(&[7; 2048]).and_then(|()| bare.sync_data())?))
        .await?;

    println!("\nA new store");
    time_opening(&home).await?;
    time_calls(&home).await?;

    let store = LocalStore::open(&home, None)?;
    let start = Instant::now();
    let commits = stream::iter(0..tasks).map(|number| store.commit(task(number)));
    commits.buffer_unordered(64).try_collect::<Vec<_>>().await?;
    let rate = tasks as f64 / start.elapsed().as_secs_f64();
    store.close().await;
    println!("\nAfter {tasks} tasks, 64 at a time: {rate:.0} commits/s, {} MB", footprint(&home).bytes / 1_000_000);
    time_opening(&home).await?;
    time_calls(&home).await
}
