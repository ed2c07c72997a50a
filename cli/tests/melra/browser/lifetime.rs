//! Tests of what happens when the browser or MELRA is killed in the middle of an action.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::*;
use crate::support::{fixture::repository_path, process::Process};

/// Returns the id of every living process below `parent`, each before its own children.
fn descendants(parent: u32) -> Vec<u32> {
    let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let living: Vec<(u32, u32)> = pids.filter_map(|pid| Some((pid, parent_if_alive(pid)?))).collect();

    let mut found = vec![parent];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(living.iter().filter(|(_, its_parent)| *its_parent == parent).map(|(pid, _)| pid));
        next += 1;
    }
    found.split_off(1)
}

/// Returns the id of a process's parent, or `None` if the process has ended or is a zombie.
fn parent_if_alive(pid: u32) -> Option<u32> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    if fields.next()? == "Z" {
        return None;
    }
    fields.next()?.parse().ok()
}

#[test]
fn a_browser_killed_mid_click_leaves_an_unknown_outcome_and_is_replaced() {
    let web = WebServer::start(&[("/", "<form method=post action=/stall><button>Pay</button></form>")]);
    let fixture = browser_fixture(json!({}));
    let client = fixture.serve();
    client.assert_action_fails("click", css_target("button"), "failed session_lost");
    assert_eq!(descendants(client.process.child.id()), [0; 0], "nothing starts before it is needed");

    client.navigate(&web.url("/"));
    let task = client.plan(&browser_action("click", merge(css_target("button"), json!({"settleQuietMs": 2000}))));
    let call = client.start_execute(&task);
    web.await_request("POST");

    let processes = descendants(client.process.child.id());
    let is_browser = |pid: &&u32| {
        let command =
            String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()).into_owned();
        command.contains("--remote-debugging-pipe") && !command.contains("--type=")
    };
    let browser = *processes.iter().find(is_browser).unwrap();
    kill_process(Pid::from_raw(browser as i32).unwrap(), Signal::KILL).unwrap();

    let ended = client.await_reply(call).unwrap()["task"].take();
    assert_eq!(ended["status"], "recovery_required");
    assert_starts_with(as_str(&ended["error"]), "effect_outcome_unknown:browser_exited");
    assert!(processes.iter().all(|pid| parent_if_alive(*pid).is_none()));
    assert_eq!(client.execute(&task)["task"]["status"], "recovery_required");
    client.assert_action_fails("press", json!({"key": "Enter"}), "failed session_lost");

    assert_eq!(client.navigate(&web.url("/"))["text"], "Pay");
    let processes = descendants(client.process.child.id());
    client.close();
    assert!(processes.iter().all(|pid| parent_if_alive(*pid).is_none()));
    assert_eq!(web.requests_containing("POST").len(), 1);
}

#[test]
fn the_example_order_survives_a_kill_during_its_submit_without_a_second_one() {
    let mut fixture = browser_fixture(json!({}));
    fixture.set_env("MELRA_BROWSER_PROFILE", fixture.root.join("profile"));

    let shop = Process::start(
        fixture.command_for("node").arg(repository_path("examples/workflows/order-site.js")).args(["0", "600000"]),
    );
    let origin = wait_for("the shop opens", || shop.stdout().strip_suffix('\n').map(str::to_owned));

    let definition = fs::read_to_string(repository_path("examples/workflows/order.yaml")).unwrap();
    fixture.write_file("order.yaml", definition.replace("http://127.0.0.1:8377", &origin));
    let plan = [
        "workflow",
        "plan",
        "--definition",
        "order.yaml",
        "--param",
        "reference=A1",
        "--param",
        "password=open sesame",
    ];
    let run = fixture.run_melra(&plan).expect_json(0);
    fixture.run_melra(&["workflow", "approve", as_str(&run["id"]), "--yes", "--with-references"]).expect_json(0);

    let mut first = Process::start(&mut fixture.melra_command(&["workflow", "run", as_str(&run["id"])]));
    wait_until("the order lands", || shop.stdout().contains("order A1"));
    let processes = descendants(first.child.id());
    assert!(processes.len() > 2, "a guard and a browser");
    first.signal(Signal::KILL);
    first.finish();
    wait_until("no browser is left", || processes.iter().all(|pid| parent_if_alive(*pid).is_none()));

    assert_eq!(
        fixture.run_melra(&["workflow", "run", as_str(&run["id"])]).expect_json(0)["run"]["status"],
        "verified_complete"
    );
    assert_eq!(shop.stdout().matches("order A1").count(), 1);
    let invoice = fs::read_dir(fixture.home.join("artifacts")).unwrap().next().unwrap().unwrap();
    assert_eq!(fs::read_to_string(invoice.path()).unwrap(), "Invoice A1\n1 x Teapot\n");
}
