//! Logging in: the Secret's keys, tokens, TLS, and who may choose the host.

use serde_json::{Value, json};
use trowel_api::{Operation, time};
use trowel_sandbox::{Fault, Service};

use super::{CONFIGURATION, PASSING, PLATFORM, UNAUTHENTICATED, UNAUTHORIZED};
use crate::support::{
    assert_contains,
    cloud::{Cloud, on_both_clouds},
    inventory::one_of_each,
    world::{Replica, World},
};

on_both_clouds!(
    application_credentials_work_by_id_and_by_name_until_deleted,
    a_wrong_password_is_unauthenticated_and_forgets_nothing,
    a_new_user_gets_the_key_pair_and_nothing_else_changes,
);

fn logins(world: &World) -> usize {
    world.simulator().take_requests().iter().filter(|request| request.service == Service::Identity).count()
}

async fn application_credentials_work_by_id_and_by_name_until_deleted(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    let credential = world.project.application_credential().await;
    let by_name = json!({"password": null, "applicationCredentialName": credential.name, "applicationCredentialSecret": credential.secret});
    world.shoot.credentials(by_name);
    world.reconcile().await;
    world.shoot.credentials(
        json!({"username": null, "applicationCredentialName": "", "applicationCredentialID": credential.id}),
    );
    world.assert_settled().await;

    // Keystone answers 404 now, which must not be read as "the resources are gone".
    let path = format!("users/{}/application_credentials/{}", world.project.user_id, credential.id);
    world.project.ok(Service::Identity, "DELETE", &path, Value::Null).await;
    world.service = Replica::start(json!({})).await;
    world.call(Operation::Delete).await.failed(UNAUTHENTICATED, "the application credential is deleted");
    assert_eq!(world.counts().await, one_of_each());
}

#[tokio::test]
#[ignore = "needs OpenStack: run scripts/test"]
async fn real_keystone_refuses_a_request_outside_the_access_rules_as_unauthorized() {
    let mut world = World::on(Cloud::real().await).await;
    let rules = json!([{"service": "compute", "method": "GET", "path": "/v2.1/servers"}]);
    let path = format!("users/{}/application_credentials", world.project.user_id);
    let body = json!({"application_credential": {"name": "limited", "access_rules": rules}});
    let made = world.project.ok(Service::Identity, "POST", &path, body).await["application_credential"].take();
    world.shoot.credentials(
        json!({"password": null, "applicationCredentialID": made["id"], "applicationCredentialSecret": made["secret"]}),
    );
    world.reconcile_fails(UNAUTHORIZED, "access rules must allow this request").await;
}

async fn a_wrong_password_is_unauthenticated_and_forgets_nothing(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let status = world.shoot.status().clone();
    // The right password's token is in the cache, and must not answer for this one.
    world.shoot.credentials(json!({"password": "wrong"}));
    world
        .reconcile_fails(UNAUTHENTICATED, "check username, password, domainName, tenantName in Secret cloudprovider")
        .await;
    world.shoot.credentials(json!({"password": format!("{}\n", world.project.password)}));
    world
        .reconcile_fails(
            UNAUTHENTICATED,
            "password in Secret cloudprovider begins or ends with a space or a line break",
        )
        .await;
    assert_eq!(world.shoot.status(), &status);
}

/// The credentials change to another user of the project. In Nova a key pair belongs to a user, so the new one has
/// none.
async fn a_new_user_gets_the_key_pair_and_nothing_else_changes(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    world.project = world.project.another_user().await;
    world.shoot.use_password_of(&world.project);
    let reply = world.reconcile().await;
    assert_eq!((reply.cloud_changes(), world.counts().await), (vec!["created key pair".to_owned()], one_of_each()));
    assert_contains(reply.warnings(), "the former one still has it");
}

/// The credentials Secret lacks a key, or holds keys that contradict each other.
#[tokio::test]
async fn a_missing_key_is_named_with_its_secret() {
    let mut world = World::simulated().await;
    let cases = [
        (json!({"domainName": null}), "lacks the key domainName"),
        (json!({"tenantName": ""}), "lacks the key tenantName"),
        (json!({"username": null}), "lacks the key username, which password needs"),
        (json!({"password": null}), "lacks the key password, or else applicationCredentialSecret"),
        (
            json!({"applicationCredentialSecret": "s3cret"}),
            "has both password and applicationCredentialSecret; remove one",
        ),
        (
            json!({"password": null, "applicationCredentialSecret": "s3cret"}),
            "lacks the key applicationCredentialName, or else applicationCredentialID",
        ),
        (json!({"caCert": "s3cret"}), "the key caCert: holds no usable PEM certificate"),
    ];
    let plain = world.shoot.clone();
    for (change, message) in cases {
        world.shoot = plain.clone();
        world.shoot.credentials(change);
        let failure = world.reconcile_fails(CONFIGURATION, message).await;
        assert!(
            failure.message.starts_with("Secret cloudprovider") && failure.message.ends_with(message),
            "{failure:?}"
        );
    }
    world.shoot.secret = Value::Null;
    world.reconcile_fails(PLATFORM, &format!("there is no Secret {}/cloudprovider", plain.name)).await;
    assert_eq!(logins(&world), 0);
}

/// Many clusters share a user whose password has changed, and their failed logins could lock the account.
#[tokio::test]
async fn refused_logins_back_off_by_credential_and_new_credentials_are_tried_at_once() {
    let world = World::simulated().await;
    let mut clusters: Vec<_> = (0..8).map(|_| world.neighbour()).collect();
    let attempts = clusters.iter_mut().map(async |cluster| {
        cluster.shoot.credentials(json!({"password": "old"}));
        cluster.reconcile_fails(UNAUTHENTICATED, "Keystone refused").await
    });
    let failures = futures::future::join_all(attempts).await;
    assert!(failures.iter().all(|failure| !time::delay(failure.retry_after).is_zero()));
    assert_eq!(logins(&world), 1);

    clusters[0].shoot.use_password_of(&world.project);
    clusters[0].reconcile().await;
}

/// The cloud revokes a token that Trowel has cached, and later refuses even a fresh one.
#[tokio::test]
async fn a_revoked_token_costs_one_more_login_and_is_not_retried_for_ever() {
    let mut world = World::simulated().await;
    world.reconcile().await;
    logins(&world);
    world.simulator().revoke_tokens();
    world.reconcile().await;
    assert_eq!(logins(&world), 1);

    world.answer(
        "GET",
        "os-keypairs",
        401,
        json!({"error": {"code": 401, "message": "The request requires authentication."}}),
    );
    world.reconcile_fails(PASSING, "Nova answered 401").await;
    assert_eq!(logins(&world), 1);
}

/// More credentials are in use than the cache has room for tokens.
#[tokio::test]
async fn the_token_cache_is_bounded() {
    let mut first = World::simulated().await;
    first.service = Replica::start(json!({"maxTokens": 1})).await;
    let mut second = World::with(first.cloud.clone(), first.service.clone()).await;
    for _ in 0..2 {
        first.reconcile().await;
        second.reconcile().await;
    }
    assert_eq!(logins(&first), 4);
}

/// A cloud's endpoints use a private certificate authority, which the CloudProfile or the Secret gives.
#[tokio::test]
async fn a_private_ca_serves_every_service_of_its_own_cloud_only() {
    let (cloud, authority) = Cloud::with_private_ca().await;
    let (_, stranger) = Cloud::with_private_ca().await;
    let mut world = World::on(cloud).await;
    let plain = world.shoot.clone();
    let regional = json!([{"region": "RegionOne", "url": world.cloud.auth_url, "caCert": authority}]);
    let cases = [
        (json!({"keystoneCACert": authority}), json!({"caCert": stranger}), true),
        (json!({}), json!({}), false),
        (json!({"keystoneURLs": regional, "keystoneCACert": stranger}), json!({}), true),
        (json!({}), json!({"caCert": authority}), true),
        (json!({"keystoneCACert": stranger}), json!({"caCert": authority}), false),
        (json!({"keystoneForceInsecure": true}), json!({}), true),
        (json!({}), json!({"insecure": "true"}), false),
    ];
    for (profile, secret, trusted) in cases {
        world.shoot = plain.clone();
        world.shoot.profile(profile).credentials(secret);
        if trusted {
            world.reconcile().await;
        } else {
            world.reconcile_fails(PASSING, "invalid peer certificate").await;
        }
    }
    world.shoot.profile(json!({"keystoneCACert": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"}));
    world.reconcile_fails(PLATFORM, "the Keystone CA: holds no usable PEM certificate").await;
}

#[tokio::test]
async fn neither_the_secret_nor_a_redirect_picks_the_host() {
    let mut world = World::simulated().await;
    let elsewhere = Cloud::simulated().await;
    world.shoot.credentials(json!({"authURL": elsewhere.auth_url}));
    world.reconcile().await;

    let headers = vec![("location".to_owned(), format!("{}/auth/tokens", elsewhere.auth_url))];
    world.simulator().intercept(move |_| Fault::Reply { status: 307, headers: headers.clone(), body: String::new() });
    world.reconcile_fails(PASSING, "307").await;
    world.service = Replica::start(json!({})).await;
    world.reconcile_fails(PLATFORM, "leads to no Keystone v3").await;

    world.shoot.profile(json!({"keystoneURL": null}));
    world.reconcile_fails(PLATFORM, "has no keystoneURL").await;
    assert_eq!(elsewhere.simulator().connections(), 0);
}

#[tokio::test]
async fn a_redirect_within_the_clouds_origin_is_followed() {
    let mut world = World::simulated().await;
    let origin = world.cloud.auth_url.replace("/identity/v3", "");
    world.simulator().intercept(move |request| {
        let prefix = match request.service {
            _ if request.query.contains("fields=moved") => return Fault::None,
            Service::Identity => "identity",
            Service::Compute => "compute",
            _ => return Fault::None,
        };
        let location = format!("{origin}/{prefix}{}?fields=moved", request.path);
        Fault::Reply { status: 308, headers: vec![("location".to_owned(), location)], body: String::new() }
    });
    world.reconcile().await;
    world.simulator().clear_intercept();
    assert_eq!(world.counts().await, one_of_each());
}
