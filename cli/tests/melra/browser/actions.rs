//! Each action does what it says, also on the pages that break other tools.

use std::fs;

use super::*;

const FORM: &str = r#"<title>Form</title><p id=out></p>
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
const INNER: &str =
    "<form method=post action=/paid><input id=card name=card placeholder=Card><button>Pay</button></form>";
const REPORT: &str = "200 OK\ncontent-disposition: attachment; filename=\"q1 report.txt\"\n\nabc";
const ABC_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

#[test]
fn a_form_is_filled_and_sent_through_frames_dialogs_and_files() {
    let web =
        Web::start(&[("/", FORM), ("/inner", INNER), ("/report", REPORT), ("/paid", "Paid"), ("/sent", "Thanks")]);
    let site = site(json!({}));
    let client = site.serve();
    client.visit(&web.url("/"));
    let page = client.does("wait", css("#card"));
    assert_eq!((&page["title"], &page["captcha"]["vendors"]), (&json!("Form"), &json!(["recaptcha"])));
    assert_has(text(&page["text"]), "Boxed");
    assert_eq!(
        *element(&page, "who"),
        json!({"index": 0, "tag": "input", "role": "textbox", "name": "Name", "type": "text", "id": "who", "testId": null,
            "attributeName": "who", "placeholder": null, "href": null, "value": "old", "disabled": false, "checked": null,
            "selector": "#who", "frame": null})
    );
    assert_has(text(&element(&page, "card")["frame"]), "frame.localhost");

    let paid =
        json!({"fields": [{"target": {"role": "textbox", "name": "card"}, "value": "42"}], "target": {"text": "Pay"}});
    assert_eq!(client.does("fill_form", paid)["submitted"], true);
    client.sees("Paid");
    assert_eq!(web.seen("/paid"), ["POST frame.localhost/paid card=42"]);
    assert_eq!(client.does("scroll", json!({"direction": "top"}))["scrollY"], 0);
    assert_eq!(client.does("scroll", json!({}))["scrollY"], 600);

    let asked = [client.does("click", json!({"target": {"text": "ask"}})), client.sees("confirmed true me")];
    let dialogs: Value = asked.iter().filter_map(|it| it["dialogs"].as_array()).flatten().cloned().collect();
    assert_eq!(
        dialogs,
        json!([{"type": "confirm", "message": "Sure?", "accepted": true},
            {"type": "prompt", "message": "Who?", "accepted": true, "defaultValue": "me"}])
    );
    assert_has(text(&client.does("click", css(text(&element(&page, "deep")["selector"])))["text"]), "shadowed");

    for link in ["Report", "Window"] {
        let saved = client.does("download", json!({"target": {"role": "link", "name": link}}));
        assert_eq!((&saved["suggestedFilename"], &saved["sha256"]), (&json!("q1 report.txt"), &json!(ABC_SHA256)));
        assert_starts(text(&saved["path"]), site.home.join("artifacts").to_str().unwrap());
        assert_eq!(fs::read(text(&saved["path"])).unwrap(), b"abc");
    }
    let shot = client.response(client.begin_execute(&client.plan(&action("screenshot", json!({"fullPage": true})))));
    assert_eq!(shot["result"]["content"][1]["mimeType"], "image/png");
    let reply: Value = serde_json::from_str(text(&shot["result"]["content"][0]["text"])).unwrap();
    let png = fs::read(text(&reply["output"]["path"])).unwrap();
    assert!(u32::from_be_bytes(png[20..24].try_into().unwrap()) > 3000, "it is as tall as the page");

    let soon = |fields| with(fields, json!({"timeoutMs": 100}));
    client.cannot("click", soon(css("#go")), "failed browser_wait_timeout:the target is disabled");
    client.cannot("click", soon(css("#no")), r##"failed browser_target_not_found:{"selector":"#no"}"##);
    client.cannot("click", css("##"), "failed browser_selector_invalid");
    client.cannot("press", json!({"key": "Hyper+x"}), "failed browser_key_unknown");
    client.cannot("wait", soon(json!({"urlContains": "never"})), "failed browser_wait_timeout");
    client.cannot("click", with(css("#go"), json!({"url": web.url("/other")})), "failed browser_page_not_at_url");

    let typed = |selector, more| client.does("type", with(css(selector), more));
    typed("#who", json!({"value": "Zwölf 日本語"}));
    typed("#who", json!({"value": " yz.-'\"😀", "clearFirst": false, "url": web.url("/?any#thing")}));
    let long = format!("{}\ta\r\nb", "x".repeat(1200));
    typed("#note", json!({"value": "gone"}));
    client.does("press", json!({"key": "Control+A"}));
    assert_eq!(element(&client.does("press", json!({"key": "Backspace"})), "note")["value"], "");
    typed("#note", json!({"value": long}));
    typed("#day", json!({"value": "2031-02-03"}));
    assert_eq!(client.does("select", with(css("#size"), json!({"values": ["Large"]})))["selected"], json!(["l"]));
    assert_has(text(&client.does("inspect", css("#size"))["html"]), "<option");

    site.write("first.txt", "one");
    site.write("second.txt", "two");
    std::os::unix::fs::symlink(site.root.join("policy.json"), site.workspace.join("link")).unwrap();
    for (path, error) in
        [("../policy.json", "outside_workspace"), ("link", "outside_workspace"), (".", "requires_regular_file")]
    {
        client.cannot(
            "upload",
            with(css("#file"), json!({"filePaths": [path]})),
            &format!("failed browser_upload_{error}"),
        );
    }
    let page = client.does("upload", with(css("#file"), json!({"filePaths": ["first.txt"]})));
    assert_eq!(page["uploaded"], 1);
    client.does("upload", json!({"target": {"text": "Attach"}, "filePaths": ["second.txt"]}));
    site.write("second.txt", "changed since");

    let sent = client.does("click", json!({"target": {"role": "button", "name": "send"}}));
    assert_eq!((&sent["text"], &sent["url"]), (&json!("Thanks"), &json!(web.url("/sent"))));
    client.does("reload", json!({}));
    let [form] = &web.seen("POST 127.0.0.1/sent")[..] else { panic!("a reload must not send it again") };
    for value in ["Zwölf 日本語 yz.-'\"😀", &long, "2031-02-03", "l", "two"] {
        assert_has(form, &format!("\r\n\r\n{value}\r\n--"));
    }
    client.close();
}

#[test]
fn tabs_and_history_outlast_pages_that_are_huge_stuck_or_restless() {
    let huge = format!("<title>Huge</title>{}", format!("<p><a href=/>{}</a>", "word ".repeat(200)).repeat(5200));
    let web = Web::start(&[
        ("/a", "<title>A</title><a href=/popup target=_blank>Open</a>"),
        ("/b", "<title>B</title><script>setInterval(() => document.body.append('.'), 1)</script><body>"),
        ("/popup", "<title>Popup</title><button onclick='window.close()'>Done</button>"),
        ("/stuck", "<button onclick='for (;;);'>Spin</button>"),
        ("/huge", &huge),
    ]);
    let site = site(json!({"popups": "allow"}));
    let client = site.serve();
    assert_eq!(client.visit(&web.url("/a"))["status"], 200);
    assert_eq!(client.does("back", json!({}))["moved"], false);
    let restless =
        client.does("navigate", json!({"url": web.url("/b"), "settleQuietMs": 2000, "settleTimeoutMs": 100}));
    assert_eq!((&restless["settle"]["reason"], &restless["settle"]["timedOut"]), (&json!("timeout"), &json!(true)));
    assert_eq!(client.does("back", json!({}))["title"], "A");
    assert_eq!(client.does("forward", json!({}))["title"], "B");
    assert_eq!(client.does("forward", json!({}))["moved"], false);
    assert_eq!(client.visit(&web.url("/missing"))["status"], 404);
    client.visit(&web.url("/a"));
    assert_eq!(client.does("reload", json!({}))["status"], 200);

    assert_eq!(client.does("click", css("a"))["popups"], json!([{"url": web.url("/popup"), "blocked": false}]));
    eventually("the popup loads", || client.does("tabs", json!({}))["tabs"][1]["title"] == "Popup");
    assert_eq!(client.does("tab_switch", json!({"tabIndex": 1}))["tabs"][1]["active"], true);
    let closing = client.does("click", with(css("button"), json!({"settleQuietMs": 2000, "settleTimeoutMs": 5000})));
    assert_eq!(closing["settle"]["reason"], "page_unavailable");
    client.cannot("tab_switch", json!({"tabIndex": 1}), "failed browser_tab_not_found");
    client.cannot("tab_new", json!({"url": web.url("/stall"), "timeoutMs": 100}), "failed browser_call_timeout");
    assert_eq!(
        client.does("tabs", json!({}))["tabs"],
        json!([{"index": 0, "url": web.url("/a"), "title": "A", "active": true}])
    );

    assert_eq!(client.does("tab_new", json!({"url": web.url("/huge")}))["index"], 1);
    let page = client.does("inspect", json!({"maxChars": 100}));
    let sizes = (text(&page["text"]).len(), page["elements"].as_array().unwrap().len());
    assert_eq!((sizes, &page["truncated"]), ((100, 400), &json!(true)));
    assert_eq!(client.does("close", json!({}))["url"], web.url("/huge"));

    client.visit(&web.url("/stuck"));
    let spin = with(css("button"), json!({"timeoutMs": 1000}));
    client.cannot("click", spin, "recovery_required effect_outcome_unknown:browser_call_timeout");
    client.cannot("inspect", json!({}), "failed session_lost");
    assert_eq!(client.visit(&web.url("/a"))["title"], "A");
    client.close();
}

#[test]
fn each_key_of_a_target_narrows_it_and_nobody_is_asked_before_there_is_a_page() {
    let page =
        "<p id=out></p><button onclick=out.append(1)>Delete</button><button onclick=out.append(2)><b>Save</b></button>";
    let web = Web::start(&[("/", page)]);
    let site = site(json!({}));
    let client = site.serve();
    assert_starts(text(&client.plan(&action("click", css("button")))["warning"]), "cannot_run_now:session_lost");
    client.visit(&web.url("/"));
    for target in [
        json!({"role": "button", "text": "Save"}),
        json!({"selector": "button", "text": "Save"}),
        json!({"selector": "button", "name": "Save"}),
        json!({"selector": "#stale", "text": "Save"}),
    ] {
        client.does("click", json!({"target": target}));
    }
    let absent = json!({"target": {"role": "button", "text": "Publish"}, "timeoutMs": 100});
    client.cannot("click", absent, "failed browser_target_not_found");
    assert_eq!(client.does("inspect", css("#out"))["text"], "2222");
}
