//! Tests what each browser action keeps of a request, and how policy sees it.

use melra_core::{
    operation::{ActionFields, Effect, Kind, Operation, browser::BrowserAction},
    request::Request,
};
use serde_json::{Value, json};

use crate::fixture::{merge, policy_from, request_for};

/// Reads a browser request with `action` and `fields`, and returns its operation.
fn browser_operation(action: &str, fields: Value) -> Operation {
    Request::read(request_for(merge(json!({"kind": "browser", "action": action}), fields))).unwrap().operation
}

#[test]
fn every_action_is_stored_and_read_back_as_it_was_planned() {
    let field = json!({"target": {"role": "textbox", "name": "To"}, "value": "a"});
    let shared_fields =
        merge(field.clone(), json!({"url": "https://a.test/", "key": "Enter", "tabIndex": 1, "settleQuietMs": 99}));
    let mut planned =
        vec![browser_operation("wait", json!({"urlContains": "a"})), browser_operation("wait", json!({"value": "a"}))];
    let mut changes = Vec::new();
    for action in BrowserAction::ALL {
        let own_fields = match action {
            BrowserAction::Select => json!({"values": []}),
            BrowserAction::FillForm => json!({"fields": [field]}),
            BrowserAction::Upload => json!({"filePaths": ["a"]}),
            _ => json!({}),
        };
        let mut fields = merge(shared_fields.clone(), own_fields);
        for unused in
            ActionFields::find(Kind::Browser, action.name()).unwrap().unused_fields(fields.as_object().unwrap())
        {
            fields[unused] = Value::Null;
        }
        let operation = browser_operation(action.name(), fields);
        let classified = operation.classify(&policy_from(json!({})));
        assert_eq!(classified.capability, format!("browser.{action}"));
        if classified.effect == Effect::Mutate {
            changes.push(action.name());
        }
        planned.push(operation);
    }
    assert_eq!(changes.join(" "), "click type fill_form select press upload download close");
    for operation in planned {
        let stored = serde_json::to_string(&operation).unwrap();
        assert_eq!(serde_json::from_str::<Operation>(&stored).unwrap(), operation, "{stored}");
    }
}

#[test]
fn the_target_is_the_page_or_else_the_element() {
    for (fields, target) in [
        (json!({"url": "https://a.test/x/../pay?key=1#b", "target": {"selector": "#go"}}), "https://a.test/pay"),
        (json!({"target": {"selector": "#go", "name": "Go"}}), "element:#go"),
        (json!({"target": {"role": "button", "name": "Go"}}), "element:Go"),
        (json!({"target": {"text": "Go"}}), "active-page"),
    ] {
        assert_eq!(browser_operation("click", fields).classify(&policy_from(json!({}))).target, target);
    }
}
