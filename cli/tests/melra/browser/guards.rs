//! Tests of what a page may not reach, and of what an agent may not get from a page.

use super::*;

/// A page that tries every kind of request, on a host that the policy lists and on one that it does not.
const REQUESTS_PAGE: &str = r#"<body><script>
const ends = [], end = (thing, ...events) => ends.push(new Promise(done => events.forEach(it => thing.addEventListener(it, done))));
for (const host of ['frame.localhost:PORT', 'other.localhost:PORT']) {
  ends.push(fetch(`//${host}/fetch`, { mode: 'no-cors' }).catch(() => {}));
  end(Object.assign(new Image(), { src: `//${host}/image` }), 'load', 'error');
  end(document.body.appendChild(Object.assign(document.createElement('iframe'), { src: `//${host}/frame` })), 'load');
  end(new WebSocket(`ws://${host}/socket`), 'close');
  const work = `fetch('http://${host}/worker', { mode: 'no-cors' }).catch(() => {}).then(() => postMessage(0))`;
  end(new Worker(URL.createObjectURL(new Blob([work]))), 'message');
}
navigator.serviceWorker.register('/service.js');
ends.push(navigator.serviceWorker.ready);
Promise.all(ends).then(() => document.body.append('All tried'));
</script><a id=away href=/away>Away</a><button onclick="window.open('/popup'); this.append(' opened')">Popup</button>"#;
/// A service worker that fetches from both of those hosts.
const SERVICE_WORKER: &str = "200 OK\ncontent-type: text/javascript\n\noninstall = event => event.waitUntil(Promise.allSettled(\
    ['frame', 'other'].map(host => fetch(`//${host}.localhost:PORT/service`, { mode: 'no-cors' }))))";
/// A page with secret fields, and with private text in a dialog and in a link.
const LOGIN_PAGE: &str = r#"<input id=pw type=password><input id=pin style="-webkit-text-security: disc">
<button onclick="pw.type = 'text'; alert('private words')">Show</button><a href="/?ticket=private-query">private link</a>"#;
/// A page that marks itself as one of MELRA's approval surfaces.
const APPROVAL_PAGE: &str =
    r#"<meta name=melra-approval-surface><button autofocus onclick="fetch('/approved')">Approve</button>"#;

#[test]
fn pages_reach_only_what_policy_allows_and_give_up_no_secret_or_approval() {
    let web = WebServer::start(&[
        ("/", REQUESTS_PAGE),
        ("/away", "302 Found\nlocation: http://other.localhost:PORT/redirected\n\n"),
        ("/service.js", SERVICE_WORKER),
        ("/login", LOGIN_PAGE),
        ("/console", APPROVAL_PAGE),
        (
            "/framed",
            "<iframe src=http://frame.localhost:PORT/console onload=\"document.body.append('Framed')\"></iframe>",
        ),
    ]);
    let fixture = browser_fixture(json!({}));
    let client = fixture.serve();
    client.navigate(&web.url("/"));
    client.await_text("All tried");
    for kind in ["fetch", "image", "frame", "socket", "worker", "service"] {
        assert_eq!(web.requests_containing(&format!("frame.localhost/{kind}")).len(), 1, "{kind}");
    }
    let opened = client.perform("click", css_target("button"));
    assert_eq!(opened["popups"], json!([{"url": web.url("/popup"), "blocked": true}]));
    client.await_text("Popup opened");
    assert_eq!(client.perform("tabs", json!({}))["tabs"].as_array().unwrap().len(), 1);
    assert_eq!(client.perform("click", css_target("#away"))["loadError"], "destination_domain_not_allowed");
    client.assert_action_fails("navigate", json!({"url": web.url("/away")}), "failed destination_domain_not_allowed");
    client.assert_action_fails(
        "navigate",
        json!({"url": web.url("/").replace("//", "//a:b@")}),
        "failed destination_credentials_not_allowed",
    );
    assert_eq!(web.requests_containing("other.localhost"), [""; 0]);

    client.navigate(&web.url("/login"));
    client.perform("inspect", css_target("button"));
    let fields = ["#pw", "#pin"].map(|field| merge(css_target(field), json!({"value": "hunter2"})));
    let filled = client.run(&browser_action("fill_form", json!({"fields": fields})));
    let clicked = client.run(&browser_action("click", css_target("button")));
    let replies = [filled, clicked];
    for reply in &replies {
        assert_eq!(element_by_id(&reply["output"], "pw")["value"], Value::Null);
        assert!(!reply.to_string().contains("hunter2"), "{reply}");
        let stored = fixture.inspect(&reply["task"]).to_string();
        assert!(!stored.contains("private") && !stored.contains("hunter2"), "{stored}");
    }
    assert_eq!(replies[1]["output"]["dialogs"][0]["message"], "private words");
    for name in ["inspect", "wait", "scroll"] {
        client.assert_action_fails(name, css_target("button"), "failed browser_secret_field_filled");
    }

    client.navigate(&web.url("/console"));
    for (name, fields) in [
        ("click", css_target("button")),
        ("type", merge(css_target("button"), json!({"value": "x"}))),
        ("press", merge(css_target("button"), json!({"key": "Enter"}))),
        ("scroll", css_target("button")),
        ("download", css_target("button")),
        ("tab_switch", json!({"tabIndex": 0})),
    ] {
        client.assert_action_fails(name, fields, "failed browser_refuses_approval_surface");
    }
    client.navigate(&web.url("/framed"));
    client.await_text("Framed");
    client.assert_action_fails("click", css_target("button"), "failed browser_refuses_approval_surface");
    client.assert_action_fails("press", json!({"key": "Enter"}), "failed browser_refuses_approval_surface");
    client.close();
    assert_eq!([web.requests_containing("/approved"), web.requests_containing("/popup")].concat(), [""; 0]);
}

#[test]
fn under_auto_input_on_a_loopback_page_asks_only_where_a_rule_does() {
    let web = WebServer::start(&[("/", "<button onclick=\"fetch('/clicked')\">Go</button>")]);
    let rules = json!([{"decision": "ask", "host": "frame.localhost", "effects": ["mutate"]}]);
    let fixture = browser_fixture(json!({"mutations": "auto", "rules": rules}));
    let client = fixture.serve();
    let click = browser_action("click", css_target("button"));

    client.navigate(&web.url("/"));
    assert_eq!(client.run(&click)["task"]["policyDecision"]["reason"], "local_change");
    web.await_request("/clicked");

    let planned_before = client.plan(&click);
    client.navigate(&format!("http://frame.localhost:{}/", web.port));
    assert_eq!(client.execute(&planned_before)["task"]["policyDecision"]["reason"], "rule:0");
    assert_eq!(web.requests_containing("/clicked").len(), 1);
}
