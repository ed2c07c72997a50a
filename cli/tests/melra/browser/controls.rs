//! Tests of native form controls that a page hides behind their labels.

use super::*;

/// A page that hides its controls in each of the common ways.
const PAGE: &str = r#"<style>
  .zero { position: absolute; opacity: 0; width: 0; height: 0 }
  .clipped { position: absolute; width: 1px; height: 1px; margin: -1px; overflow: hidden; clip: rect(0, 0, 0, 0) }
  .away { position: absolute; left: -9999px }
</style>
<body onchange="out.append(' changed ' + event.target.id)"><p id=out></p>
<p><label><input id=zero type=checkbox class=zero><span>Send updates</span></label>
<p><input id=clipped type=radio class=clipped><label for=clipped>Monthly</label>
<p><label><input id=gone type=checkbox role=switch hidden>Dark mode</label>
<p><label style="display: contents"><input id=boxless type=checkbox hidden><span>Boxless</span></label>
<p><label><input id=terms type=checkbox class=zero>I <a href=/terms>accept all of the terms and conditions</a></label>
<p><label><input id=file type=file hidden>Attach a file</label>
<p><label>Size <select id=size hidden><option>Small<option>Large</select></label>
<p><label><input id=slider type=checkbox hidden><span style="position: absolute">Slider</span></label><br>
<p><label>Town <select hidden></select></label><span role=combobox aria-label=Town onclick="out.append('opened')">Any</span>
<p><label><input id=off type=checkbox hidden disabled>Locked</label>
<p hidden><label><input id=unseen type=checkbox>Unseen</label>
<div style="height: 3000px"></div>
<p><input id=away type=checkbox class=away><label for=away>Far down</label>"#;

#[test]
fn a_hidden_control_is_listed_and_used_through_its_label() {
    let web = WebServer::start(&[("/", PAGE)]);
    let fixture = browser_fixture(json!({}));
    let client = fixture.serve();
    let page = client.navigate(&web.url("/"));
    assert!(!page["elements"].to_string().contains("unseen"));
    assert_eq!(element_by_id(&page, "off")["disabled"], true);

    for (id, role, name) in [
        ("zero", "checkbox", "Send updates"),
        ("away", "checkbox", "Far down"),
        ("clipped", "radio", "Monthly"),
        ("gone", "switch", "Dark mode"),
        ("boxless", "checkbox", "Boxless"),
        ("slider", "checkbox", "Slider"),
        ("terms", "checkbox", "I accept all of the terms and conditions"),
    ] {
        let listed = element_by_id(&page, id);
        assert_eq!((as_str(&listed["role"]), as_str(&listed["name"]), &listed["checked"]), (role, name, &json!(false)));
        let after = client.perform("click", json!({"target": {"role": role, "name": name}}));
        assert_eq!(element_by_id(&after, id)["checked"], true, "{id}");
    }
    assert!(web.requests_containing("/terms").is_empty());

    assert_contains(
        as_str(&client.perform("click", json!({"target": {"role": "combobox", "name": "Town"}}))["text"]),
        "opened",
    );
    let chosen = client.perform("select", json!({"target": {"role": "combobox", "name": "Size"}, "values": ["Large"]}));
    assert_eq!(element_by_id(&chosen, "size")["value"], "Large");
    fixture.write_file("note.txt", "");
    client.perform("upload", json!({"target": {"role": "button", "name": "Attach a file"}, "filePaths": ["note.txt"]}));
    assert_contains(as_str(&element_by_id(&client.await_text("changed file"), "file")["value"]), "note.txt");

    for (name, reason) in [("Locked", "disabled"), ("Unseen", "not visible")] {
        let click = json!({"target": {"role": "checkbox", "name": name}, "timeoutMs": 200});
        client.assert_action_fails("click", click, &format!("failed browser_wait_timeout:the target is {reason}"));
    }
}
