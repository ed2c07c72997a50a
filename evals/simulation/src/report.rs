//! Prints a campaign's totals as a table, and writes the same as JSON to a file.

use std::{fs, io::Write, path::Path, time::Duration};

use serde_json::{Map, json};

use crate::{BoxError, campaign::Totals, flaws::FlawCheck, promise::PROMISES};

/// Where the JSON goes, relative to the repository's root.
const JSON_PATH: &str = "target/evidence/simulation.json";

/// One line of the table.
struct Row {
    section: &'static str,
    name: String,
    count: u64,
}

impl Row {
    fn new(section: &'static str, name: &str, count: u64) -> Self {
        Self { section, name: name.into(), count }
    }
}

/// Reports on the sound code, which took `duration` to play, and on each planted flaw.
pub(crate) fn publish(
    out: &mut impl Write,
    sound: &Totals,
    flawed: &[(&FlawCheck, Totals)],
    duration: Duration,
) -> Result<(), BoxError> {
    let rows = build_rows(sound, flawed);
    print_table(out, &rows)?;

    let seconds = duration.as_secs_f64();
    let rate = sound.schedules as f64 / seconds;
    writeln!(out, "\n{seconds:.1} s, {rate:.0} schedules a second. Written to {JSON_PATH}")?;
    write_json(&rows, sound, seconds)
}

fn build_rows(sound: &Totals, flawed: &[(&FlawCheck, Totals)]) -> Vec<Row> {
    let mut rows =
        vec![Row::new("total", "schedules", sound.schedules), Row::new("total", "scenarios", sound.scenarios)];
    for (&(section, name), &count) in &sound.counts {
        rows.push(Row::new(section, name, count));
    }
    for (promise, name) in PROMISES {
        rows.push(Row::new("violations", name, sound.failure_count(promise)));
    }

    for (check, totals) in flawed {
        rows.push(Row::new("planted flaw", &format!("{}, schedules", check.name), totals.schedules));
        for (promise, name) in PROMISES {
            let count = totals.failure_count(promise);
            if count > 0 {
                rows.push(Row::new("planted flaw breaks", name, count));
            }
        }
    }
    rows
}

/// Prints the rows, with each section's heading only on its first row.
fn print_table(out: &mut impl Write, rows: &[Row]) -> Result<(), BoxError> {
    let mut previous_section = "";
    for Row { section, name, count } in rows {
        let heading = if *section == previous_section { "" } else { section };
        writeln!(out, "{heading:<25}{name:<52}{count:>10}")?;
        previous_section = section;
    }
    Ok(())
}

fn write_json(rows: &[Row], sound: &Totals, seconds: f64) -> Result<(), BoxError> {
    let rows: Vec<_> =
        rows.iter().map(|row| json!({"section": row.section, "name": row.name, "count": row.count})).collect();
    let mut failing_seeds = Map::new();
    for &promise in sound.failing_seeds.keys() {
        let first_seed = sound.first_failing_seed(promise).map(|seed| seed.number());
        failing_seeds.insert(promise.to_string(), json!(first_seed));
    }
    let details = json!({"seconds": seconds, "failingSeeds": failing_seeds});
    let document = json!({"name": "simulation", "rows": rows, "details": details});

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(JSON_PATH);
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    Ok(fs::write(path, format!("{document:#}\n"))?)
}
