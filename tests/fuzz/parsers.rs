//! The parsers of outside data, each with what must hold for any input. `fuzzer.rs` drives them under
//! libFuzzer, and `tests/it/fuzz_seeds.rs` with small changes to the same seeds.

use std::{fmt::Debug, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use reqwest::{
    StatusCode,
    header::{HeaderMap, HeaderValue, RETRY_AFTER},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use trowel_api::text::printable;
use trowel_aws as aws;
use trowel_azure as azure;
use trowel_gardener::{Cluster, Extension, GoDuration, Quantity, Version, worker::state::MachineState};
use trowel_kubermatic::{Interval, Networking, PortRange};
use trowel_metal::{
    self as metal,
    gardener::{SavedFirewalls, version},
};
use trowel_openstack::{
    self as openstack,
    client::catalog::Catalog,
    gardener::infrastructure::{pattern::Pattern, state},
};

use trowel_actuator::infrastructure::Terraformer;
use trowel_cloud::{Kind, http::Reply};

/// The first byte picks the parser. Panics if it finds a fault.
pub fn run(input: &[u8]) {
    let Some((parser, bytes)) = input.split_first() else { return };
    let text = &*String::from_utf8_lossy(bytes);
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let json = || serde_json::from_str::<Value>(text).unwrap_or_default();
    match parser {
        b'i' => infrastructure_state(&json(), ""),
        b't' => infrastructure_state(&Value::Null, text),
        b'm' => machine_state(&json()),
        b'z' => machine_state(&json!({"state": BASE64_STANDARD.encode(bytes)})),
        b'f' => firewall_state(&json!({"firewalls": [text]})),
        b'p' => _ = Pattern::new(first).map(|pattern| pattern.matches(rest)),
        // As in Go, it can take two rounds: 1.953125Ki becomes 2000, and that becomes 2k.
        b'q' => _ = Quantity::try_from(json!(text)).map(|once| is_canonical::<Quantity>(once.as_str())),
        b'd' => {
            is_canonical::<GoDuration>(text);
            _ = text.parse::<Interval>();
        }
        b'v' => {
            reads_what_it_prints(text, |text| Version::from_str(text).ok());
            reads_what_it_prints(text, version::parse);
            version::is_same_release(first, rest);
        }
        b'n' => {
            reads_what_it_prints(text, |text| PortRange::from_str(text).ok());
            reads_what_it_prints(text, |text| Networking::range("", text).ok());
        }
        b'w' => {
            let shoot = json!({"spec": {"maintenance": {"timeWindow": {"begin": first, "end": rest}}}});
            Cluster(&json!({"spec": {"shoot": shoot}})).is_in_maintenance(Timestamp::UNIX_EPOCH);
        }
        b'e' => _ = first.parse().map(|status| error_reply(status, rest)),
        b'r' => reply(&json(), text),
        _ => {}
    }
}

fn infrastructure_state(stored: &Value, state_file: &str) {
    let object = json!({
        "metadata": {"namespace": "n", "name": "a"}, "spec": {"type": "t", "region": "r", "secretRef": {}},
        "status": {"state": stored, "providerStatus": stored},
    });
    let infrastructure = Extension::deserialize(object).expect("any state is left to the provider");
    let terraformer = || Terraformer { was_here: !state_file.is_empty(), state_file };
    let on_aws =
        aws::gardener::infrastructure::state::open(&json!({"state": stored, "providerStatus": stored}), terraformer());
    for opened in [state::open(&infrastructure, terraformer()).map(|it| it.state), on_aws.map(|it| it.state)] {
        match opened {
            Ok(state) => assert!(!state.values().any(String::is_empty), "an empty ID would match anything"),
            Err(error) => is_one_short_line(&error.message),
        }
    }
}

fn machine_state(stored: &Value) {
    if let Ok(state) = MachineState::open(stored) {
        let again = MachineState::open(&state.packed()).expect("what was opened can be saved and opened again");
        assert!(again.provider_ids().eq(state.provider_ids()));
    }
}

fn firewall_state(stored: &Value) {
    if let Ok(saved) = SavedFirewalls::open(stored).map(|firewalls| firewalls.to_value()) {
        assert_eq!(SavedFirewalls::open(&json!({"firewalls": saved})).map(|again| again.to_value()), Ok(saved));
    }
}

/// A spelling that changed on being read again would change a pool's hash, and roll its nodes.
fn is_canonical<T: DeserializeOwned + Serialize + PartialEq + Debug>(text: &str) {
    if let Ok(value) = T::deserialize(json!(text)) {
        assert_eq!(T::deserialize(json!(value)).ok(), Some(value));
    }
}

fn reads_what_it_prints<T: ToString + PartialEq + Debug>(text: &str, parse: impl Fn(&str) -> Option<T>) {
    if let Some(value) = parse(text) {
        assert_eq!(parse(&value.to_string()), Some(value));
    }
}

fn error_reply(status: StatusCode, text: &str) {
    let body = serde_json::from_str(text).unwrap_or_default();
    let retry_after = HeaderValue::from_str(text);
    let headers = HeaderMap::from_iter(retry_after.map(|value| (RETRY_AFTER, value)));
    let reply = Reply { status, headers, body, text: text.to_owned() };
    let errors = [
        openstack::client::classify::request(openstack::client::Service::Neutron, &reply),
        openstack::client::classify::login(&reply, true),
        metal::client::classify::reply(&reply),
        aws::client::classify::request(aws::client::Service::Ec2, &reply),
        azure::client::classify::request(&reply),
        azure::client::classify::login(&reply),
        azure::client::classify::operation(&reply.body),
    ];
    for error in errors {
        is_one_short_line(&error.message);
        let is_from_a_cloud = !reply.body.is_null() || text.contains("Code");
        assert!(is_from_a_cloud || error.kind != Kind::Gone, "a proxy's page never means that a resource is gone");
        assert!(error.retry_after.is_none_or(|delay| delay.as_secs() <= 3600));
    }
}

fn reply(body: &Value, text: &str) {
    use aws::client::{Page, SecurityGroup};
    use openstack::client::{Port, Router, Rule, Service, Subnet};

    if let Ok(catalog) = Catalog::deserialize(body) {
        for service in [Service::Neutron, Service::Nova, Service::Manila] {
            catalog.base(service, None).err().inspect(|error| is_one_short_line(&error.message));
        }
    }
    _ = (Port::deserialize(body), Router::deserialize(body), Rule::deserialize(body), Subnet::deserialize(body));
    _ = (metal::client::Network::deserialize(body), metal::client::Machine::deserialize(body));
    _ = quick_xml::de::from_str::<Page<SecurityGroup>>(text);
}

fn is_one_short_line(message: &str) {
    assert_eq!(printable(message, 1000), message);
}
