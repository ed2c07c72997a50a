//! A table for the terminal, and the same as JSON in a file.

use std::{fs, io::Write, path::Path, time::Duration};

use serde_json::{Map, Value, json};

use crate::{Failure, campaign::Totals, checks::PROMISES};

const FILE: &str = "target/evidence/simulation.json";

pub(crate) fn publish(out: &mut impl Write, sound: &Totals, flawed: &Totals, took: Duration) -> Result<(), Failure> {
    let broken = |totals: &Totals, promise| totals.broken.get(promise).map_or(0, Vec::len) as u64;
    let mut rows = vec![("total", "schedules", sound.schedules), ("total", "scenarios", sound.scenarios)];
    rows.extend(sound.counts.iter().map(|((section, name), count)| (*section, *name, *count)));
    rows.extend(PROMISES.iter().map(|(promise, text)| ("violations", *text, broken(sound, promise))));
    rows.push(("planted flaw", "schedules", flawed.schedules));
    let caught = PROMISES.iter().map(|(promise, text)| ("planted flaw breaks", *text, broken(flawed, promise)));
    rows.extend(caught.filter(|(.., count)| *count > 0));

    let mut above = "";
    for &(section, name, count) in &rows {
        let heading = if std::mem::replace(&mut above, section) == section { "" } else { section };
        writeln!(out, "{heading:<25}{name:<52}{count:>10}")?;
    }
    let seconds = took.as_secs_f64();
    writeln!(out, "\n{seconds:.1} s, {:.0} schedules a second. Written to {FILE}", sound.schedules as f64 / seconds)?;

    let rows: Vec<_> = rows.iter().map(|row| json!({"section": row.0, "name": row.1, "count": row.2})).collect();
    let first_seeds =
        sound.broken.iter().map(|(it, seeds)| (it.to_string(), json!(seeds.first().map(|it| it.number()))));
    let details = json!({"seconds": seconds, "failingSeeds": first_seeds.collect::<Map<String, Value>>()});
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(FILE);
    file.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(file, format!("{:#}\n", json!({"name": "simulation", "rows": rows, "details": details})))?)
}
