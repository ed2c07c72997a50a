//! What a page may not reach, and what an agent may not get from one.

use super::*;

/// Tries every kind of request on a host that is listed and on one that is not.
const REACHING: &str = r#"<body><script>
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
const SERVICE: &str = "200 OK\ncontent-type: text/javascript\n\noninstall = event => event.waitUntil(Promise.allSettled(\
    ['frame', 'other'].map(host => fetch(`//${host}.localhost:PORT/service`, { mode: 'no-cors' }))))";
const LOGIN: &str = r#"<input id=pw type=password><input id=pin style="-webkit-text-security: disc">
<button onclick="pw.type = 'text'; alert('private words')">Show</button><a href="/?ticket=private-query">private link</a>"#;
const CONSOLE: &str =
    r#"<meta name=melra-approval-surface><button autofocus onclick="fetch('/approved')">Approve</button>"#;

#[test]
fn pages_reach_only_what_policy_allows_and_give_up_no_secret_or_approval() {
    let web = Web::start(&[
        ("/", REACHING),
        ("/away", "302 Found\nlocation: http://other.localhost:PORT/redirected\n\n"),
        ("/service.js", SERVICE),
        ("/login", LOGIN),
        ("/console", CONSOLE),
        (
            "/framed",
            "<iframe src=http://frame.localhost:PORT/console onload=\"document.body.append('Framed')\"></iframe>",
        ),
    ]);
    let site = site(json!({}));
    let client = site.serve();
    client.visit(&web.url("/"));
    client.sees("All tried");
    for kind in ["fetch", "image", "frame", "socket", "worker", "service"] {
        assert_eq!(web.seen(&format!("frame.localhost/{kind}")).len(), 1, "{kind}");
    }
    let opened = client.does("click", css("button"));
    assert_eq!(opened["popups"], json!([{"url": web.url("/popup"), "blocked": true}]));
    client.sees("Popup opened");
    assert_eq!(client.does("tabs", json!({}))["tabs"].as_array().unwrap().len(), 1);
    assert_eq!(client.does("click", css("#away"))["loadError"], "destination_domain_not_allowed");
    client.cannot("navigate", json!({"url": web.url("/away")}), "failed destination_domain_not_allowed");
    client.cannot(
        "navigate",
        json!({"url": web.url("/").replace("//", "//a:b@")}),
        "failed destination_credentials_not_allowed",
    );
    assert_eq!(web.seen("other.localhost"), [""; 0]);

    client.visit(&web.url("/login"));
    client.does("inspect", css("button"));
    let fields = ["#pw", "#pin"].map(|field| with(css(field), json!({"value": "hunter2"})));
    let replies =
        [action("fill_form", json!({"fields": fields})), action("click", css("button"))].map(|it| client.run(&it));
    for reply in &replies {
        assert_eq!(element(&reply["output"], "pw")["value"], Value::Null);
        assert!(!reply.to_string().contains("hunter2"), "{reply}");
        let stored = site.inspect(&reply["task"]).to_string();
        assert!(!stored.contains("private") && !stored.contains("hunter2"), "{stored}");
    }
    assert_eq!(replies[1]["output"]["dialogs"][0]["message"], "private words");
    for name in ["inspect", "wait", "scroll"] {
        client.cannot(name, css("button"), "failed browser_secret_field_filled");
    }

    client.visit(&web.url("/console"));
    for (name, fields) in [
        ("click", css("button")),
        ("type", with(css("button"), json!({"value": "x"}))),
        ("press", with(css("button"), json!({"key": "Enter"}))),
        ("scroll", css("button")),
        ("download", css("button")),
        ("tab_switch", json!({"tabIndex": 0})),
    ] {
        client.cannot(name, fields, "failed browser_refuses_approval_surface");
    }
    client.visit(&web.url("/framed"));
    client.sees("Framed");
    client.cannot("click", css("button"), "failed browser_refuses_approval_surface");
    client.cannot("press", json!({"key": "Enter"}), "failed browser_refuses_approval_surface");
    client.close();
    assert_eq!([web.seen("/approved"), web.seen("/popup")].concat(), [""; 0]);
}
