//! The network rules. Addresses and URLs are only parsed here. Nothing is looked up or connected to.

use melra_core::{
    operation::{HttpOp, http::Method},
    policy::network::{ForbiddenDestination::*, is_public},
};
use serde_json::json;

use crate::fixture::policy_from;

#[test]
fn reserved_ranges_are_not_public_and_their_neighbours_are() {
    let reserved = "0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.255.255.255 169.254.0.0 \
        169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.255 192.168.255.255 198.18.0.0 198.19.255.255 224.0.0.0 \
        255.255.255.255 :: ::1 fe80::1 fc00::1 ff02::1 2001::1 2001:db8::1 2002::1 3fff::1 4000:: ::ffff:10.0.0.1 \
        64:ff9b::a00:1 64:ff9b:1::1 ::11.0.0.0";
    let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.0 169.255.0.0 172.15.255.255 \
        172.32.0.0 192.0.1.0 192.169.0.0 198.20.0.0 223.255.255.255 2001:200:: 2600:: ::ffff:11.0.0.0 64:ff9b::b00:0";
    for (addresses, wanted) in [(reserved, false), (public, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), wanted, "{address}");
        }
    }
}

#[test]
fn no_spelling_of_loopback_passes_unless_it_is_allowed() {
    let open = policy_from(json!({})).rules;
    let closed = policy_from(json!({"allowLocalhost": false})).rules;
    for host in "localhost LOCALHOST. a.localhost 127.1 2130706433 0x7f.1 0177.0.0.1 [::1] [::ffff:7f00:1]".split(' ') {
        let url = format!("http://{host}/");
        assert_eq!((open.check_url(&url).err(), closed.check_url(&url).err()), (None, Some(Private)), "{host}");
    }
}

#[test]
fn refusals_come_in_order_and_a_domain_covers_its_subdomains() {
    let domains = ["Shop.Example", "bücher.example", "10.0.0.1"];
    let rules = policy_from(json!({"allowLocalhost": false, "allowedDomains": domains})).rules;
    let cases = [
        ("ftp://ana@localhost/", Some(Protocol)),
        ("shop.example", Some(Protocol)),
        ("http://ana@localhost/", Some(Userinfo)),
        ("http://localhost/", Some(Private)),
        ("http://10.0.0.2/", Some(Domain)),
        ("http://10.0.0.1/", Some(Private)),
        ("https://workshop.example/", Some(Domain)),
        ("https://shop.example.other.example/", Some(Domain)),
        ("https://other.example\\@shop.example/", Some(Domain)),
        ("https://API.shop.example.:8443/", None),
        ("https://xn--bcher-kva.example/", None),
    ];
    for (url, wanted) in cases {
        assert_eq!(rules.check_url(url).err(), wanted, "{url}");
    }
}

#[test]
fn a_credential_goes_only_to_its_hosts_and_only_for_its_capability() {
    let credential = |capability| json!({"source": {"env": "A"}, "inject": {"header": "X"}, "hosts": ["PAY.example"], "capability": capability});
    let orders = credential("http.post:https://pay.example/orders*");
    let reads = credential("http.get:*");
    let rules = policy_from(json!({"credentials": {"orders": orders, "reads": reads}})).rules;
    let cases = [
        (Method::Post, "https://pay.example/orders/7?x=1", Ok(vec!["orders"])),
        (Method::Get, "https://pay.example/orders", Ok(vec!["reads"])),
        (Method::Post, "https://pay.example/orders/%2e%2e/refunds", Err("orders")),
        (Method::Post, "http://pay.example/orders", Err("orders")),
        (Method::Get, "https://sub.pay.example/", Ok(vec![])),
    ];
    for (method, url, wanted) in cases {
        let chosen =
            rules.credentials_for(&HttpOp::without_headers_or_body(method, url.into(), 100), &url.parse().unwrap());
        assert_eq!(chosen.map(|all| all.into_iter().map(|(name, _)| name).collect()), wanted, "{url}");
    }
}
