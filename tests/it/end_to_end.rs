//! The main job with nothing simulated: API server, shim, service, Keystone, Neutron and Nova.

use serde_json::{Value, json};

use crate::support::{
    cloud::{Cloud, text},
    inventory::{counts, inventory, one_of_each},
    process::Daemon,
    seed::Seed,
    shoot::Shoot,
};

#[tokio::test]
#[ignore = "needs Kubernetes and OpenStack: run scripts/test"]
async fn an_infrastructure_lives_its_whole_life() {
    let seed = Seed::take().await;
    let cloud = Cloud::real().await;
    let project = cloud.project().await;
    let shoot = Shoot::new(&cloud.auth_url, &project);
    let (service, address) = Daemon::service("127.0.0.1:0", &[]).await;
    let _shim = seed.candidate(&address, &[]);
    let mut counted = 0;
    let mut requests = || {
        let log = service.log();
        let new: Vec<_> = log.lines().filter(|line| line.contains("cloud request")).skip(counted).collect();
        counted += new.len();
        (new.len(), new.iter().filter(|line| !line.contains("method=GET")).count())
    };

    seed.deploy(&shoot).await;
    let created = seed.ready(&shoot).await;
    let built = inventory(&project).await;
    let networks = &created["providerStatus"]["networks"];
    assert_eq!(counts(&project).await, one_of_each());
    assert_eq!([&networks["id"], &networks["router"]["id"]], [&built["network"][0]["id"], &built["router"][0]["id"]]);

    requests();
    seed.ask(&shoot, "reconcile").await;
    seed.ready(&shoot).await;
    assert_eq!((inventory(&project).await, requests()), (built, (6, 0)));

    project.update("router", &text(&networks["router"]["id"]), json!({"external_gateway_info": null})).await;
    seed.ask(&shoot, "reconcile").await;
    let repaired = seed.ready(&shoot).await;
    let built = inventory(&project).await;
    let address = text(&built["router"][0]["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]);
    assert_eq!((&repaired["egressCIDRs"], requests().1), (&json!([format!("{address}/32")]), 1));

    seed.ask(&shoot, "migrate").await;
    let state = seed.migrated(&shoot).await["state"].take();
    seed.destroy(&shoot).await;
    assert_eq!((&inventory(&project).await, requests()), (&built, (0, 0)));

    seed.restore(&shoot, &state).await;
    assert_eq!(seed.ready(&shoot).await["providerStatus"], repaired["providerStatus"]);
    assert_eq!((inventory(&project).await, requests().1), (built, 0));

    seed.destroy(&shoot).await;
    assert_eq!((counts(&project).await, seed.get(&shoot.infrastructure).await), (json!({}), Value::Null));
}
