//! The contract for Nova.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use trowel_sandbox::Service::Compute;

use crate::support::cloud::{Cloud, Project, Reply, on_both_clouds, text};

on_both_clouds!(
    a_public_key_comes_back_byte_for_byte,
    key_pairs_belong_to_the_user,
    a_key_is_generated_when_none_is_sent,
    a_bad_key_or_name_is_refused,
    a_full_key_pair_quota_is_forbidden,
    server_groups_belong_to_the_project_and_are_paged_by_offset,
    the_path_may_hold_the_callers_project_id,
);

fn public_key() -> String {
    let blob = [&b"\0\0\0\x0bssh-ed25519\0\0\0\x20"[..], &[7; 32]].concat();
    format!("ssh-ed25519 {} someone@somewhere\n", BASE64_STANDARD.encode(blob))
}

async fn import(project: &Project, name: &str, public_key: &str) -> Reply {
    let body = json!({"keypair": {"name": name, "public_key": public_key}});
    project.call(Compute, "POST", "os-keypairs", body).await
}

#[track_caller]
pub fn assert_fault(reply: Reply, status: u16, name: &str) {
    assert_eq!((reply.status, &reply.body[name]["code"]), (status, &json!(status)), "{}", reply.body);
}

async fn a_public_key_comes_back_byte_for_byte(cloud: Cloud) {
    let project = cloud.project().await;
    let pair = async |method| project.call(Compute, method, "os-keypairs/my%20key", Value::Null).await;
    assert_eq!(import(&project, "my key", &public_key()).await.status, 200);

    let shown = pair("GET").await.body["keypair"].take();
    assert_eq!(shown["public_key"], public_key());
    assert_eq!(shown["fingerprint"], "be:86:90:2b:33:7b:1a:cd:8a:9e:55:64:d7:04:f3:29");
    assert_fault(import(&project, "my key", &public_key()).await, 409, "conflictingRequest");

    assert_eq!(pair("DELETE").await.status, 202);
    assert_fault(pair("GET").await, 404, "itemNotFound");
    assert_fault(pair("DELETE").await, 404, "itemNotFound");
}

async fn key_pairs_belong_to_the_user(cloud: Cloud) {
    let project = cloud.project().await;
    import(&project, "key", &public_key()).await;
    let colleague = project.another_user().await;

    assert_eq!(project.key_pairs().await[0]["name"], "key");
    assert!(colleague.key_pairs().await.is_empty());
    assert_eq!(import(&colleague, "key", &public_key()).await.status, 200);
}

async fn a_key_is_generated_when_none_is_sent(cloud: Cloud) {
    let project = cloud.project().await;
    let created = project.ok(Compute, "POST", "os-keypairs", json!({"keypair": {"name": "key"}})).await;

    assert!(text(&created["keypair"]["private_key"]).contains("PRIVATE KEY"));
    let public_key = text(&project.key_pairs().await[0]["public_key"]);
    assert!(public_key.starts_with("ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAABAQ"), "{public_key}");
    assert!(public_key.ends_with(" Generated-by-Nova"), "{public_key}");
}

async fn a_bad_key_or_name_is_refused(cloud: Cloud) {
    let project = cloud.project().await;
    let mislabelled = public_key().replace("ssh-ed25519", "ssh-rsa");
    for (name, key) in [("key", ""), ("key", "ssh-rsa nonsense"), ("key", &mislabelled), ("a.b", &public_key())] {
        assert_fault(import(&project, name, key).await, 400, "badRequest");
    }
}

async fn a_full_key_pair_quota_is_forbidden(cloud: Cloud) {
    let project = cloud.project().await;
    project.set_quota("key_pairs", 1).await;
    assert_eq!(import(&project, "first", &public_key()).await.status, 200);

    // The quota is checked before the name.
    for name in ["second", "first"] {
        let reply = import(&project, name, &public_key()).await;
        assert_eq!(reply.body["forbidden"]["message"], "Quota exceeded, too many key pairs.");
        assert_fault(reply, 403, "forbidden");
    }
}

async fn the_path_may_hold_the_callers_project_id(cloud: Cloud) {
    let project = cloud.project().await;
    for (prefix, status) in [(project.id.as_str(), 200), (&"a".repeat(32), 400), ("v2.1", 404)] {
        let reply = project.call(Compute, "GET", &format!("{prefix}/os-keypairs"), Value::Null).await;
        assert_eq!(reply.status, status, "{prefix}");
    }
}

async fn server_groups_belong_to_the_project_and_are_paged_by_offset(cloud: Cloud) {
    let project = cloud.project().await;
    let stranger = cloud.project().await;
    let create = async |policy| {
        project
            .call(Compute, "POST", "os-server-groups", json!({"server_group": {"name": "same", "policies": [policy]}}))
            .await
    };
    let list = async |project: &Project, query| {
        project.ok(Compute, "GET", &format!("os-server-groups{query}"), Value::Null).await["server_groups"].take()
    };
    let first = create("anti-affinity").await.body["server_group"].take();
    assert_eq!(
        first,
        json!({"id": first["id"], "name": "same", "policies": ["anti-affinity"], "members": [], "metadata": {}})
    );
    assert_eq!(create("affinity").await.status, 200);
    // It needs a later microversion.
    assert_fault(create("soft-affinity").await, 400, "badRequest");
    project.set_quota("server_groups", 2).await;
    assert_fault(create("affinity").await, 403, "forbidden");

    let all = list(&project.another_user().await, "").await;
    assert_eq!(
        [list(&project, "?offset=1").await, list(&project, "?offset=2").await, list(&stranger, "").await],
        [json!([all[1]]), json!([]), json!([])]
    );
    let path = format!("os-server-groups/{}", text(&first["id"]));
    assert_fault(stranger.call(Compute, "GET", &path, Value::Null).await, 404, "itemNotFound");
    assert_eq!(project.call(Compute, "DELETE", &path, Value::Null).await.status, 204);
    assert_fault(project.call(Compute, "DELETE", &path, Value::Null).await, 404, "itemNotFound");
}
