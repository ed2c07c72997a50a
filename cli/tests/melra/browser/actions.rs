//! Tests that each browser action does what it says, including on pages that are hard to automate.

use std::fs;

use super::*;

/// A form with each kind of field, a dialog, a shadow root, downloads and frames.
const FORM_PAGE: &str = r#"<title>Form</title><p id=out></p>
<form method=post action=/sent enctype=multipart/form-data>
  <label>Name <input id=who name=who value=old onkeyup="go.disabled = false"></label>
  <textarea id=note name=note aria-label=Note></textarea> <input id=day name=day type=date>
  <input name=children><input name=matches><input name=parentElement>
  <select id=size name=size><option value=s>Small<option value=l>Large</select>
  <input id=file name=file type=file hidden><button type=button onclick="file.click()">Attach</button>
  <button type=button onclick="out.append('wrong')">Send later</button><button id=go disabled>Send</button>
</form>
<button onclick="setTimeout(() => out.append('confirmed ' + confirm('Sure?') + ' ' + prompt('Who?', 'me')), 20)">Ask</button>
<div id=host></div><div class=g-recaptcha></div>
<a href=/report>Report</a> <a href=/report target=_blank>Window</a>
<script>host.attachShadow({ mode: 'open' }).innerHTML = `<button id=deep onclick="out.append('shadowed')">Deep</button>`</script>
<div style="height: 3000px"></div>
<iframe src="http://frame.localhost:PORT/inner" style="padding: 30px; border: 20px solid"></iframe>
<iframe sandbox srcdoc="<p>Boxed"></iframe>"#;
/// The cross-origin frame inside the form page.
const PAYMENT_FRAME: &str =
    "<form method=post action=/paid><input id=card name=card placeholder=Card><button>Pay</button></form>";
/// A whole HTTP response that the browser saves as a file.
const REPORT_DOWNLOAD: &str = "200 OK\ncontent-disposition: attachment; filename=\"q1 report.txt\"\n\nabc";
/// The SHA-256 of the downloaded file.
const ABC_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

#[test]
fn a_form_is_filled_and_sent_through_frames_dialogs_and_files() {
    let web = WebServer::start(&[
        ("/", FORM_PAGE),
        ("/inner", PAYMENT_FRAME),
        ("/report", REPORT_DOWNLOAD),
        ("/paid", "Paid"),
        ("/sent", "Thanks"),
    ]);
    let fixture = browser_fixture(json!({}));
    let client = fixture.serve();
    client.navigate(&web.url("/"));
    let page = client.perform("wait", css_target("#card"));
    assert_eq!((&page["title"], &page["captcha"]["vendors"]), (&json!("Form"), &json!(["recaptcha"])));
    assert_contains(as_str(&page["text"]), "Boxed");
    assert_eq!(
        *element_by_id(&page, "who"),
        json!({"index": 0, "tag": "input", "role": "textbox", "name": "Name", "type": "text", "id": "who", "testId": null,
            "attributeName": "who", "placeholder": null, "href": null, "value": "old", "disabled": false, "checked": null,
            "selector": "#who", "frame": null})
    );
    assert_contains(as_str(&element_by_id(&page, "card")["frame"]), "frame.localhost");

    let paid =
        json!({"fields": [{"target": {"role": "textbox", "name": "card"}, "value": "42"}], "target": {"text": "Pay"}});
    assert_eq!(client.perform("fill_form", paid)["submitted"], true);
    client.await_text("Paid");
    assert_eq!(web.requests_containing("/paid"), ["POST frame.localhost/paid card=42"]);
    assert_eq!(client.perform("scroll", json!({"direction": "top"}))["scrollY"], 0);
    assert_eq!(client.perform("scroll", json!({}))["scrollY"], 600);

    let pages = [client.perform("click", json!({"target": {"text": "ask"}})), client.await_text("confirmed true me")];
    let dialogs: Value = pages.iter().filter_map(|page| page["dialogs"].as_array()).flatten().cloned().collect();
    assert_eq!(
        dialogs,
        json!([{"type": "confirm", "message": "Sure?", "accepted": true},
            {"type": "prompt", "message": "Who?", "accepted": true, "defaultValue": "me"}])
    );
    assert_contains(
        as_str(&client.perform("click", css_target(as_str(&element_by_id(&page, "deep")["selector"])))["text"]),
        "shadowed",
    );

    for link in ["Report", "Window"] {
        let saved = client.perform("download", json!({"target": {"role": "link", "name": link}}));
        assert_eq!((&saved["suggestedFilename"], &saved["sha256"]), (&json!("q1 report.txt"), &json!(ABC_SHA256)));
        assert_starts_with(as_str(&saved["path"]), fixture.home.join("artifacts").to_str().unwrap());
        assert_eq!(fs::read(as_str(&saved["path"])).unwrap(), b"abc");
    }
    let task = client.plan(&browser_action("screenshot", json!({"fullPage": true})));
    let screenshot = client.await_response(client.start_execute(&task));
    assert_eq!(screenshot["result"]["content"][1]["mimeType"], "image/png");
    let reply: Value = serde_json::from_str(as_str(&screenshot["result"]["content"][0]["text"])).unwrap();
    let png = fs::read(as_str(&reply["output"]["path"])).unwrap();
    // Bytes 20 to 23 of a PNG hold its height.
    assert!(u32::from_be_bytes(png[20..24].try_into().unwrap()) > 3000, "it is as tall as the page");

    let with_short_timeout = |fields| merge(fields, json!({"timeoutMs": 100}));
    client.assert_action_fails(
        "click",
        with_short_timeout(css_target("#go")),
        "failed browser_wait_timeout:the target is disabled",
    );
    client.assert_action_fails(
        "click",
        with_short_timeout(css_target("#no")),
        r##"failed browser_target_not_found:{"selector":"#no"}"##,
    );
    client.assert_action_fails("click", css_target("##"), "failed browser_selector_invalid");
    client.assert_action_fails("press", json!({"key": "Hyper+x"}), "failed browser_key_unknown");
    client.assert_action_fails(
        "wait",
        with_short_timeout(json!({"urlContains": "never"})),
        "failed browser_wait_timeout",
    );
    client.assert_action_fails(
        "click",
        merge(css_target("#go"), json!({"url": web.url("/other")})),
        "failed browser_page_not_at_url",
    );

    let type_into = |selector, more| client.perform("type", merge(css_target(selector), more));
    type_into("#who", json!({"value": "Zwölf 日本語"}));
    type_into("#who", json!({"value": " yz.-'\"😀", "clearFirst": false, "url": web.url("/?any#thing")}));
    let long = format!("{}\ta\r\nb", "x".repeat(1200));
    type_into("#note", json!({"value": "gone"}));
    client.perform("press", json!({"key": "Control+A"}));
    assert_eq!(element_by_id(&client.perform("press", json!({"key": "Backspace"})), "note")["value"], "");
    type_into("#note", json!({"value": long}));
    type_into("#day", json!({"value": "2031-02-03"}));
    assert_eq!(
        client.perform("select", merge(css_target("#size"), json!({"values": ["Large"]})))["selected"],
        json!(["l"])
    );
    assert_contains(as_str(&client.perform("inspect", css_target("#size"))["html"]), "<option");

    fixture.write_file("first.txt", "one");
    fixture.write_file("second.txt", "two");
    std::os::unix::fs::symlink(fixture.root.join("policy.json"), fixture.workspace.join("link")).unwrap();
    for (path, error) in
        [("../policy.json", "outside_workspace"), ("link", "outside_workspace"), (".", "requires_regular_file")]
    {
        client.assert_action_fails(
            "upload",
            merge(css_target("#file"), json!({"filePaths": [path]})),
            &format!("failed browser_upload_{error}"),
        );
    }
    let page = client.perform("upload", merge(css_target("#file"), json!({"filePaths": ["first.txt"]})));
    assert_eq!(page["uploaded"], 1);
    client.perform("upload", json!({"target": {"text": "Attach"}, "filePaths": ["second.txt"]}));
    fixture.write_file("second.txt", "changed since");

    let sent = client.perform("click", json!({"target": {"role": "button", "name": "send"}}));
    assert_eq!((&sent["text"], &sent["url"]), (&json!("Thanks"), &json!(web.url("/sent"))));
    client.perform("reload", json!({}));
    let [form] = &web.requests_containing("POST 127.0.0.1/sent")[..] else { panic!("a reload must not send it again") };
    for value in ["Zwölf 日本語 yz.-'\"😀", &long, "2031-02-03", "l", "two"] {
        assert_contains(form, &format!("\r\n\r\n{value}\r\n--"));
    }
    client.close();
}

#[test]
fn tabs_and_history_outlast_pages_that_are_huge_stuck_or_restless() {
    let huge = format!("<title>Huge</title>{}", format!("<p><a href=/>{}</a>", "word ".repeat(200)).repeat(5200));
    let web = WebServer::start(&[
        ("/a", "<title>A</title><a href=/popup target=_blank>Open</a>"),
        ("/b", "<title>B</title><script>setInterval(() => document.body.append('.'), 1)</script><body>"),
        ("/popup", "<title>Popup</title><button onclick='window.close()'>Done</button>"),
        ("/stuck", "<button onclick='for (;;);'>Spin</button>"),
        ("/huge", &huge),
    ]);
    let fixture = browser_fixture(json!({"popups": "allow"}));
    let client = fixture.serve();
    assert_eq!(client.navigate(&web.url("/a"))["status"], 200);
    assert_eq!(client.perform("back", json!({}))["moved"], false);
    let restless =
        client.perform("navigate", json!({"url": web.url("/b"), "settleQuietMs": 2000, "settleTimeoutMs": 100}));
    assert_eq!((&restless["settle"]["reason"], &restless["settle"]["timedOut"]), (&json!("timeout"), &json!(true)));
    assert_eq!(client.perform("back", json!({}))["title"], "A");
    assert_eq!(client.perform("forward", json!({}))["title"], "B");
    assert_eq!(client.perform("forward", json!({}))["moved"], false);
    assert_eq!(client.navigate(&web.url("/missing"))["status"], 404);
    client.navigate(&web.url("/a"));
    assert_eq!(client.perform("reload", json!({}))["status"], 200);

    assert_eq!(
        client.perform("click", css_target("a"))["popups"],
        json!([{"url": web.url("/popup"), "blocked": false}])
    );
    wait_until("the popup loads", || client.perform("tabs", json!({}))["tabs"][1]["title"] == "Popup");
    assert_eq!(client.perform("tab_switch", json!({"tabIndex": 1}))["tabs"][1]["active"], true);
    let closing =
        client.perform("click", merge(css_target("button"), json!({"settleQuietMs": 2000, "settleTimeoutMs": 5000})));
    assert_eq!(closing["settle"]["reason"], "page_unavailable");
    client.assert_action_fails("tab_switch", json!({"tabIndex": 1}), "failed browser_tab_not_found");
    client.assert_action_fails(
        "tab_new",
        json!({"url": web.url("/stall"), "timeoutMs": 100}),
        "failed browser_call_timeout",
    );
    assert_eq!(
        client.perform("tabs", json!({}))["tabs"],
        json!([{"index": 0, "url": web.url("/a"), "title": "A", "active": true}])
    );

    assert_eq!(client.perform("tab_new", json!({"url": web.url("/huge")}))["index"], 1);
    let page = client.perform("inspect", json!({"maxChars": 100}));
    let sizes = (as_str(&page["text"]).len(), page["elements"].as_array().unwrap().len());
    assert_eq!((sizes, &page["truncated"]), ((100, 400), &json!(true)));
    assert_eq!(client.perform("close", json!({}))["url"], web.url("/huge"));

    client.navigate(&web.url("/stuck"));
    let spin = merge(css_target("button"), json!({"timeoutMs": 1000}));
    client.assert_action_fails("click", spin, "recovery_required effect_outcome_unknown:browser_call_timeout");
    client.assert_action_fails("inspect", json!({}), "failed session_lost");
    assert_eq!(client.navigate(&web.url("/a"))["title"], "A");
    client.close();
}

#[test]
fn each_key_of_a_target_narrows_it_and_nobody_is_asked_before_there_is_a_page() {
    let page =
        "<p id=out></p><button onclick=out.append(1)>Delete</button><button onclick=out.append(2)><b>Save</b></button>";
    let web = WebServer::start(&[("/", page)]);
    let fixture = browser_fixture(json!({}));
    let client = fixture.serve();
    assert_starts_with(
        as_str(&client.plan(&browser_action("click", css_target("button")))["warning"]),
        "cannot_run_now:session_lost",
    );
    client.navigate(&web.url("/"));
    for target in [
        json!({"role": "button", "text": "Save"}),
        json!({"selector": "button", "text": "Save"}),
        json!({"selector": "button", "name": "Save"}),
        json!({"selector": "#stale", "text": "Save"}),
    ] {
        client.perform("click", json!({"target": target}));
    }
    let absent = json!({"target": {"role": "button", "text": "Publish"}, "timeoutMs": 100});
    client.assert_action_fails("click", absent, "failed browser_target_not_found");
    assert_eq!(client.perform("inspect", css_target("#out"))["text"], "2222");
}
