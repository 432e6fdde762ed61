//! The contract for Keystone's logins and tokens.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use trowel_sandbox::Service::{Compute, Identity, Network};

use crate::support::cloud::{ApplicationCredential, Cloud, Project, Reply, on_both_clouds, text};

on_both_clouds!(
    the_version_document_needs_no_token,
    a_password_login_gives_a_token_and_a_catalog,
    every_wrong_part_of_a_login_gets_the_same_refusal,
    an_application_credential_logs_in_by_id_or_name_but_takes_no_scope,
    a_deleted_application_credential_is_not_found_and_loses_its_tokens,
    an_expiry_shortened_by_the_credential_has_no_zone,
    a_new_password_revokes_tokens,
    a_token_can_look_itself_up,
    a_disabled_project_or_user_cannot_log_in,
    services_refuse_a_missing_or_unknown_token,
    members_cannot_administer,
);

pub fn password(project: &Project) -> Value {
    let domain = json!({"name": "Default"});
    let user = json!({"name": project.user, "password": project.password, "domain": domain});
    json!({
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"name": project.name, "domain": domain}},
    })
}

fn credential(proof: Value) -> Value {
    json!({"identity": {"methods": ["application_credential"], "application_credential": proof}})
}

async fn log_in(cloud: &Cloud, auth: Value) -> Reply {
    cloud.send(Identity, "POST", "auth/tokens", &[], json!({"auth": auth})).await
}

async fn status_with(cloud: &Cloud, token: &str) -> u16 {
    cloud.send(Compute, "GET", "os-keypairs", &[("x-auth-token", token)], Value::Null).await.status
}

#[track_caller]
fn assert_unauthorized(reply: Reply) {
    let message = "The request you have made requires authentication.";
    assert_eq!(reply.body, json!({"error": {"code": 401, "title": "Unauthorized", "message": message}}));
    assert_eq!(reply.status, 401);
}

async fn the_version_document_needs_no_token(cloud: Cloud) {
    let version = cloud.send(Identity, "GET", "", &[], Value::Null).await.body["version"].take();
    assert_eq!(version["id"], "v3.14");
    assert!(text(&version["links"][0]["href"]).ends_with("/v3/"));

    let root = cloud.send(Identity, "GET", "..", &[], Value::Null).await;
    assert_eq!((root.status, &root.body["versions"]["values"][0]), (300, &version));
}

async fn a_password_login_gives_a_token_and_a_catalog(cloud: Cloud) {
    let project = cloud.project().await;
    let reply = log_in(&cloud, password(&project)).await;

    assert_eq!(reply.status, 201);
    assert_eq!(status_with(&cloud, reply.headers["x-subject-token"].to_str().unwrap()).await, 200);
    let token = &reply.body["token"];
    assert_eq!(token["project"]["id"], project.id);
    assert!(text(&token["expires_at"]).parse::<Timestamp>().unwrap() > Timestamp::now());
    let network = token["catalog"].as_array().unwrap().iter().find(|it| it["type"] == "network");
    let endpoint = &network.unwrap()["endpoints"][0];
    assert_eq!([&endpoint["interface"], &endpoint["region_id"]], ["public", "RegionOne"]);
    assert!(!text(&endpoint["url"]).contains("v2.0"));

    let user = json!({"id": project.user_id, "password": project.password});
    let by_id = json!({
        "identity": {"methods": ["password"], "password": {"user": user}},
        "scope": {"project": {"id": project.id}},
    });
    assert_eq!(log_in(&cloud, by_id).await.status, 201);
}

async fn every_wrong_part_of_a_login_gets_the_same_refusal(cloud: Cloud) {
    let project = cloud.project().await;
    for (part, wrong) in [
        ("/identity/password/user/password", "wrong"),
        ("/identity/password/user/name", "nobody"),
        ("/identity/password/user/domain/name", "Nowhere"),
        ("/scope/project/name", "nothing"),
        ("/scope/project/name", "admin"),
    ] {
        let mut auth = password(&project);
        *auth.pointer_mut(part).unwrap() = json!(wrong);
        assert_unauthorized(log_in(&cloud, auth).await);
    }
}

async fn an_application_credential_logs_in_by_id_or_name_but_takes_no_scope(cloud: Cloud) {
    let project = cloud.project().await;
    let ApplicationCredential { id, name, secret } = project.application_credential().await;
    let user = json!({"name": project.user, "domain": {"name": "Default"}});

    for proof in [json!({"id": id, "secret": secret}), json!({"name": name, "secret": secret, "user": user})] {
        assert_eq!(log_in(&cloud, credential(proof)).await.body["token"]["project"]["id"], project.id);
    }
    for proof in [json!({"id": id, "secret": "wrong"}), json!({"name": "other", "secret": secret, "user": user})] {
        assert_unauthorized(log_in(&cloud, credential(proof)).await);
    }
    let mut scoped = credential(json!({"id": id, "secret": secret}));
    scoped["scope"] = json!({"project": {"id": project.id}});
    let reply = log_in(&cloud, scoped).await;
    assert_eq!(reply.status, 401);
    assert!(text(&reply.body["error"]["message"]).ends_with("cannot request a scope."));
}

async fn a_deleted_application_credential_is_not_found_and_loses_its_tokens(cloud: Cloud) {
    let project = cloud.project().await;
    let ApplicationCredential { id, secret, .. } = project.application_credential().await;
    let auth = credential(json!({"id": id, "secret": secret}));
    let before = log_in(&cloud, auth.clone()).await;

    let path = format!("users/{}/application_credentials/{id}", project.user_id);
    project.ok(Identity, "DELETE", &path, Value::Null).await;

    assert_eq!(log_in(&cloud, auth).await.status, 404);
    assert_eq!(status_with(&cloud, before.headers["x-subject-token"].to_str().unwrap()).await, 401);
}

async fn an_expiry_shortened_by_the_credential_has_no_zone(cloud: Cloud) {
    let project = cloud.project().await;
    let soon = Timestamp::now() + SignedDuration::from_mins(5);
    let soon = soon.strftime("%Y-%m-%dT%H:%M:%S").to_string();
    let path = format!("users/{}/application_credentials", project.user_id);
    let body = json!({"application_credential": {"name": "brief", "secret": "s", "expires_at": soon}});
    let id = project.ok(Identity, "POST", &path, body).await["application_credential"]["id"].take();

    let reply = log_in(&cloud, credential(json!({"id": id, "secret": "s"}))).await;

    assert_eq!(reply.body["token"]["expires_at"], soon);
}

async fn a_new_password_revokes_tokens(cloud: Cloud) {
    let mut project = cloud.project().await;
    let change = json!({"user": {"original_password": project.password, "password": "changed"}});
    project.ok(Identity, "POST", &format!("users/{}/password", project.user_id), change).await;

    assert_eq!(status_with(&cloud, &project.token()).await, 401);
    assert_unauthorized(log_in(&cloud, password(&project)).await);
    project.password = "changed".into();
    assert!(project.key_pairs().await.is_empty());
}

async fn a_disabled_project_or_user_cannot_log_in(cloud: Cloud) {
    let admin = cloud.admin().await;
    for (kind, credential_status) in [("project", 404), ("user", 401)] {
        let project = cloud.project().await;
        let ApplicationCredential { id, secret, .. } = project.application_credential().await;
        let target = if kind == "user" { &project.user_id } else { &project.id };
        admin.ok(Identity, "PATCH", &format!("{kind}s/{target}"), json!({kind: {"enabled": false}})).await;

        assert_unauthorized(log_in(&cloud, password(&project)).await);
        let reply = log_in(&cloud, credential(json!({"id": id, "secret": secret}))).await;
        assert_eq!(reply.status, credential_status, "{kind}");
        assert_eq!(status_with(&cloud, &project.token()).await, 401);
    }
}

async fn services_refuse_a_missing_or_unknown_token(cloud: Cloud) {
    for (service, path) in [(Network, "networks"), (Compute, "os-keypairs")] {
        for headers in [&[][..], &[("x-auth-token", "unknown")]] {
            assert_unauthorized(cloud.send(service, "GET", path, headers, Value::Null).await);
        }
    }
}

async fn members_cannot_administer(cloud: Cloud) {
    let project = cloud.project().await;
    for (service, method, path, body) in [
        (Identity, "POST", "projects".into(), json!({"project": {"name": "mine"}})),
        (Network, "PUT", format!("quotas/{}", project.id), json!({"quota": {"network": 5}})),
        (Compute, "PUT", format!("os-quota-sets/{}", project.id), json!({"quota_set": {"key_pairs": 5}})),
    ] {
        assert_eq!(project.call(service, method, &path, body).await.status, 403, "{path}");
    }
}

async fn a_token_can_look_itself_up(cloud: Cloud) {
    let project = cloud.project().await;
    let look_up = async |token: &str| {
        cloud
            .send(Identity, "GET", "auth/tokens", &[("x-auth-token", token), ("x-subject-token", token)], Value::Null)
            .await
    };
    let Reply { status, body, headers } = look_up(&project.token()).await;
    assert_eq!((status, text(&body["token"]["project"]["id"])), (200, project.id.clone()));
    assert!(body["token"]["catalog"].is_array() && headers["x-subject-token"] == project.token());
    assert_unauthorized(look_up("unknown").await);
}
