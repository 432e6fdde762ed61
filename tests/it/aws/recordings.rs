//! Replays the recordings of the Go extension's Infrastructure controller. After each step the cloud, the status and the
//! state must be what it left, but for its faults.

use std::{collections::BTreeMap, path::PathBuf};

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile},
    patch,
};

use crate::support::{
    aws::{
        Aws, on_both_aws,
        shoot::AwsShoot,
        summary::{Summary, in_ec2s_case, items},
    },
    cloud::text,
    upstream_data,
};

on_both_aws!(every_step_ends_as_it_did_for_the_go_extension);

async fn every_step_ends_as_it_did_for_the_go_extension(aws: Aws) {
    let Some(root) = upstream_data("aws-peer") else { return };
    let folders = root.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let folders =
        Vec::from_iter(folders.filter(|folder| folder.file_name().unwrap().to_string_lossy().starts_with("infra-")));
    assert!(!folders.is_empty());
    for folder in folders {
        let input = read_recording(folder.join("input.json"));
        let mut account = aws.other_account().await;
        account.region = text(&input["resource"]["spec"]["region"]);
        let mut shoot = AwsShoot::of(account, input["cluster"].clone(), input["resource"].clone()).await;
        shoot.allow(&["elasticfilesystem:*"]).await;
        let mut kept = BTreeMap::new();
        for step in items(&input["steps"]) {
            let place = folder.join(text(&step["name"]));
            println!("{}", place.display());
            let step = prepare(&mut shoot, step, &mut kept).await;
            check(&mut shoot, &step, read_recording(place.join("result.json"))).await;
        }
    }
}

/// One group's description has an apostrophe, which only moto accepts.
fn read_recording(path: PathBuf) -> Value {
    serde_json::from_str(&std::fs::read_to_string(path).unwrap().replace('\'', "")).unwrap()
}

async fn prepare(shoot: &mut AwsShoot, step: &Value, kept: &mut BTreeMap<String, String>) -> Value {
    let state = shoot.status()["state"]["data"].as_object().into_iter().flatten();
    kept.extend(state.map(|(key, value)| (key.clone(), text(value))));
    for call in items(&step["aws"]) {
        let (service, reply) = make_call(&shoot.aws, &filled_in(call, kept)).await;
        for (name, path) in call["keep"].as_object().into_iter().flatten() {
            let part = |part: &str| if service == "ec2" { in_ec2s_case(part) } else { part.to_owned() };
            let pointer: String = text(path).split('.').map(|it| format!("/{}", part(it))).collect();
            kept.insert(name.clone(), text(reply.pointer(&pointer).unwrap()));
        }
    }
    let step = filled_in(step, kept);
    shoot.objects.subject = filled_in(&shoot.objects.subject, kept);
    for part in ["status", "spec"].into_iter().filter(|part| step[part].is_object()) {
        patch::apply(&mut shoot.objects.subject[part], &step[part]);
    }
    if step["cluster"].is_object() {
        patch::apply(&mut shoot.cluster, &step["cluster"]);
    }
    step
}

async fn check(shoot: &mut AwsShoot, step: &Value, mut recorded: Value) {
    let before = shoot.aws.summary().await;
    let has_terraformers_state = shoot.status()["state"]["encoding"].is_string();
    if step["fails"] == true && !has_terraformers_state {
        let failure = shoot.finish(Reconcile).await.err().expect("it fails");
        assert_eq!(json!(failure.codes), recorded["status"]["lastError"]["codes"], "{}", failure.message);
        return assert_eq!(shoot.aws.summary().await, before);
    }
    let is_deletion = step["delete"] == true;
    let has_state = shoot.status()["state"].is_object();
    let report = if is_deletion { shoot.finish(Delete).await.unwrap() } else { shoot.reconcile().await };
    let after = shoot.aws.summary().await;
    assert!(step["quiet"] != true || report.cloud_changes.is_empty());
    let replaced =
        before.0.iter().filter(|(id, it)| !after.0.contains_key(*id) && after.labels().contains(&text(&it["label"])));
    assert_eq!(Vec::from_iter(replaced.map(|(_, it)| it["label"].clone())), items(&step["remakes"]));

    let mut expected = Summary(recorded["cloud"].as_object().cloned().unwrap_or_default());
    match (is_deletion, has_state) {
        // The Go extension cannot read this state.
        (false, true) if has_terraformers_state => return assert_eq!(shoot.stored("MigratedFromTerraform"), "true"),
        // It makes a second VPC if the first has the old tag, and otherwise a new key pair.
        (false, false) if expected.labels().iter().filter(|it| it.starts_with("vpc<")).count() > 1 => {
            return assert_eq!((after, report.cloud_changes), (before, Vec::new()));
        }
        // It leaks everything.
        (true, false) => expected.0.clear(),
        _ => {}
    }
    for object in expected.0.values_mut() {
        // It switches DNS64 on only in its second pass, and leaves its marker on the user's subnets.
        if items(&object["on"]).contains(&json!("Ipv6Native")) && !items(&object["on"]).contains(&json!("EnableDns64"))
        {
            object["on"].as_array_mut().unwrap().push(json!("EnableDns64"));
        }
        if is_deletion {
            patch::apply(object, &json!({"tags": {"gardener.cloud/managed-tag": null}}));
        }
    }
    assert_same(&after.comparable(), &expected.comparable());
    if !is_deletion {
        patch::apply(
            &mut recorded["status"],
            &json!({"lastOperation": null, "lastError": null, "observedGeneration": null}),
        );
        let ours =
            serde_json::from_str(&shoot.status().to_string().replace(&shoot.aws.account, "123456789012")).unwrap();
        assert_same(&comparable_status(&after, ours), &comparable_status(&expected, recorded["status"].take()));
    }
}

fn comparable_status(cloud: &Summary, mut status: Value) -> Value {
    if let Some(joined) = status.pointer_mut("/state/data/EgressCIDRs") {
        *joined = json!(Vec::from_iter(text(joined).split(',')));
    }
    cloud.without_ids(&status)
}

/// Shows only the lines that differ.
#[track_caller]
fn assert_same(ours: &Value, theirs: &Value) {
    let (one, other) = (format!("{ours:#}"), format!("{theirs:#}"));
    let only_in =
        |one: &str, other: &str| Vec::from_iter(one.lines().filter(|line| !other.contains(line)).map(str::to_owned));
    assert_eq!(only_in(&one, &other), only_in(&other, &one));
    assert_eq!(ours, theirs);
}

fn filled_in(value: &Value, kept: &BTreeMap<String, String>) -> Value {
    let json = kept.iter().fold(value.to_string(), |json, (name, value)| json.replace(&format!("${{{name}}}"), value));
    serde_json::from_str(&json).unwrap()
}

/// `call` is as boto3 would take it. Also returns the service.
async fn make_call(aws: &Aws, call: &Value) -> (String, Value) {
    let name = text(&call["call"]);
    let (service, method) = name.split_once('.').unwrap();
    let action: String = method.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    let mut form = Vec::new();
    flatten(service == "ec2", "", &call["with"], &mut form);
    let form = Vec::from_iter(form.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    (service.to_owned(), aws.call(service, &action, &form).await)
}

fn flatten(is_ec2: bool, path: &str, value: &Value, form: &mut Vec<(String, String)>) {
    match value {
        Value::Object(fields) => {
            for (name, value) in fields {
                let name = match name.as_str() {
                    "Description" if fields.contains_key("GroupName") => "GroupDescription",
                    "Resources" if is_ec2 => "ResourceId",
                    "Tags" | "TagSpecifications" | "DhcpConfigurations" | "Values" if is_ec2 => &name[..name.len() - 1],
                    name => name,
                };
                flatten(is_ec2, &format!("{path}.{name}"), value, form);
            }
        }
        Value::Array(all) => {
            for (number, value) in (1..).zip(all) {
                flatten(is_ec2, &format!("{path}{}.{number}", if is_ec2 { "" } else { ".member" }), value, form);
            }
        }
        _ => form.push((path[1..].to_owned(), value.as_str().map_or(value.to_string(), str::to_owned))),
    }
}
