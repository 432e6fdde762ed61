//! Bad input and bad services: each is reported on its own Cluster, and loses nothing.

use std::sync::{Arc, Mutex};

use futures::stream::{Iter, iter};
use serde_json::{Value, json};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};
use trowel_api::{
    json::from_struct,
    v1::{
        Change, ClusterRequest, Done, Event, ListProvidersRequest, ListProvidersResponse, Outcome,
        cluster_actuator_server::{ClusterActuator, ClusterActuatorServer},
        event::Kind,
        outcome,
        providers_server::{Providers, ProvidersServer},
    },
};

use super::{NO_LEASE, ONE_SLOT, Stage, condition, health, simulated};
use crate::support::{
    assert_contains,
    cloud::{Cloud, text},
    eventually,
    kubermatic::{Site, legacy::Era},
    merged,
};

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn bad_input_is_named_in_the_condition_and_one_event_and_stops_no_other_cluster() {
    let mut good = simulated("aws").await;
    let stage = Stage::set(&good).await;
    let _shim = stage.shim(&good.service.url, &[NO_LEASE, ONE_SLOT]).await;
    let held = json!(["kubermatic.k8c.io/cleanup-aws", "kubermatic.k8c.io/delete-nodes"]);
    let mut bad = [(); 6].map(|()| good.neighbour());
    bad[0].amend(json!({"spec": {"cloud": {"dc": "atlantis"}}}));
    bad[5].amend(json!({"spec": {"cloud": {"dc": "nowhere", "aws": null}}}));
    bad[1].credentials(json!({"secretAccessKey": null}));
    bad[2].node_ports_from(&["10.0.0.0/33"]);
    bad[3].amend(json!({"spec": {"componentsOverride": {"apiserver": {"nodePortRange": "high"}}}}));
    bad[4].set(json!({"vpcID": "vpc-00000000000000000"}));
    let causes = [
        "no datacenter \"atlantis\"",
        "lacks the key secretAccessKey",
        "is not a CIDR",
        "is not a port range",
        "vpcID names it",
        "no datacenter \"nowhere\"",
    ];
    for site in &mut bad {
        stage.deploy(site.amend(json!({"metadata": {"finalizers": held}}))).await;
    }
    stage.deploy(&good).await;
    stage.ready(&mut good).await;
    for (site, cause) in bad.iter().zip(causes) {
        let cluster = stage.says(site, cause).await;
        assert_eq!(
            json!([cluster["metadata"]["finalizers"], health(&cluster), condition(&cluster)["reason"]]),
            json!([held, "HealthStatusDown", "ReconcilingError"])
        );
        assert_eq!(stage.events(site, "ReconcilingError").await, [text(&condition(&cluster)["message"])]);
    }

    stage.api.patch(&bad[1].secret, json!({"stringData": good.secret["stringData"]})).await;
    stage.ready(&mut bad[1]).await;
    let datacenters = json!({"atlantis": {"spec": {"aws": {"region": "eu-central-1"}}}});
    stage.api.patch(&good.seed, json!({"spec": {"datacenters": datacenters}})).await;
    stage.ready(&mut bad[0]).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_running_cluster_stays_up_whatever_fails() {
    let mut site = simulated("aws").await;
    let stage = Stage::set(&site).await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage.deploy(&site).await;
    stage.ready(&mut site).await;

    let vpc = |id: &str| json!({"spec": {"cloud": {"aws": {"vpcID": id}}}});
    stage.api.patch(&site.cluster, vpc("vpc-00000000000000000")).await;
    assert_eq!(health(&stage.says(&site, "vpcID names it").await), "HealthStatusUp");
    stage.api.patch(&site.cluster, vpc(&site.field("vpcID"))).await;
    stage.api.patch(&site.secret, json!({"stringData": {"secretAccessKey": "hunter2"}})).await;
    let refused = stage.says(&site, "refused the credentials").await;
    assert!(health(&refused) == "HealthStatusUp" && !refused.to_string().contains("hunter2"));
    assert!(condition(&refused)["lastTransitionTime"].is_string());
    site.aws().ec2("DeleteSecurityGroup", &[("GroupId", &site.field("securityGroupID"))]).await;
    stage.api.patch(&site.secret, json!({"stringData": site.secret["stringData"]})).await;
    assert_eq!(health(&stage.says(&site, "securityGroupID names it").await), "HealthStatusUp");
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn the_ca_bundle_comes_from_kubermatics_config_map() {
    let (cloud, authority) = Cloud::with_private_ca().await;
    let mut site = Site::on_openstack(cloud).await;
    let stage = Stage::set(&site).await;
    let _shim = stage.shim(&site.service.url, &[NO_LEASE]).await;
    stage.deploy(&site).await;
    stage.says(&site, "invalid peer certificate").await;
    let metadata = json!({"namespace": "kubermatic", "name": "ca-bundle"});
    stage.api.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca-bundle.pem": authority}})).await;
    stage.ready(&mut site).await;
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_missing_seed_shows_at_once_and_a_missing_service_after_the_quiet_time() {
    let site = simulated("aws").await;
    let stage = Stage::set(&site).await;
    stage.api.delete(&site.seed).await;
    stage.deploy(&site).await;
    let shim = stage.shim(&site.service.url, &[NO_LEASE, "--quiet-seconds=1"]).await;
    stage.says(&site, "there is no Seed kubermatic/demo").await;

    site.service.shutdown.cancel();
    stage.api.create(&site.seed).await;
    stage.says(&site, "the service").await;
    shim.said("the service").await;
    assert_contains(shim.log().lines().find(|line| line.contains("the service")).unwrap(), "trying again in");
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn a_cluster_that_admits_no_write_is_up_with_one_pass_and_its_secret_is_not_repeated() {
    let mut site = simulated("aws").await;
    site.build_as_go_does(Era::Today).await;
    site.set(json!({"secretAccessKey": "sandbox-secret"})).reconcile().await;
    // As Kubermatic leaves it. The first pass would add this note.
    assert!(site.cluster["metadata"]["annotations"]["trowel/node-port-rules"].is_string());
    site.amend(json!({"metadata": {"annotations": {"trowel/node-port-rules": null}}}));
    let stage = Stage::set(&site).await;
    stage.deploy(&site).await;
    let name = site.name();
    let version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["kubermatic.k8c.io"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["clusters"], "resourceNames": [name]});
    let refusal =
        json!({"expression": "false", "messageExpression": "'invalid: ' + object.spec.cloud.aws.secretAccessKey"});
    for (kind, plural, spec) in [
        (
            "ValidatingAdmissionPolicy",
            "policies",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [refusal]}),
        ),
        (
            "ValidatingAdmissionPolicyBinding",
            "policybindings",
            json!({"policyName": name, "validationActions": ["Deny"]}),
        ),
    ] {
        let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        stage.api.send("POST", &format!("/apis/{version}/validatingadmission{plural}"), &object).await.unwrap();
    }
    let is_refused =
        async || stage.api.try_patch(&site.cluster, json!({"metadata": {"labels": {"a": "b"}}})).await.is_err();
    eventually("the policy to apply", async || is_refused().await.then_some(()).ok_or_else(String::new)).await;

    let shim = stage.shim(&site.service.url, &[NO_LEASE, ONE_SLOT]).await;
    stage.ready(&mut site).await;
    site.simulator().take_requests();
    assert_contains(stage.events(&site, "Notice").await.join(""), "invalid: (hidden)");
    stage.let_the_shim_catch_up(&site).await;
    assert!(site.simulator().take_requests().is_empty() && !shim.log().contains("sandbox-secret"));

    let binding = format!("/apis/{version}/validatingadmissionpolicybindings/{name}");
    stage.api.send("DELETE", &binding, &Value::Null).await.unwrap();
    let touch = async || stage.api.try_patch(&site.cluster, json!({"metadata": {"labels": null}})).await;
    eventually("the policy to end", async || touch().await.map_err(|error| error.to_string())).await;
}

/// A service that answers every call with one patch.
#[derive(Clone, Default)]
struct Mock {
    merge: Arc<Mutex<Value>>,
    requests: Arc<Mutex<Vec<ClusterRequest>>>,
}

type Events = Iter<std::array::IntoIter<Result<Event, Status>, 1>>;

#[tonic::async_trait]
impl ClusterActuator for Mock {
    type ReconcileStream = Events;
    type DeleteStream = Events;

    async fn reconcile(&self, request: Request<ClusterRequest>) -> Result<Response<Events>, Status> {
        let change = Change::patch(
            &from_struct(request.get_ref().cluster.as_ref().unwrap()),
            "",
            &self.merge.lock().unwrap(),
            "",
        );
        self.requests.lock().unwrap().push(request.into_inner());
        let outcome =
            Outcome { changes: vec![change], result: Some(outcome::Result::Done(Done {})), ..Outcome::default() };
        Ok(Response::new(iter([Ok(Kind::Outcome(outcome).into())])))
    }

    async fn delete(&self, request: Request<ClusterRequest>) -> Result<Response<Events>, Status> {
        self.reconcile(request).await
    }
}

#[tonic::async_trait]
impl Providers for Mock {
    async fn list(&self, _: Request<ListProvidersRequest>) -> Result<Response<ListProvidersResponse>, Status> {
        Ok(Response::new(ListProvidersResponse { cluster_types: vec!["aws".to_owned()], ..Default::default() }))
    }
}

#[tokio::test]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn the_service_sees_only_what_it_reads_and_cannot_take_another_controllers_finalizer() {
    let mut site = simulated("aws").await;
    let mock = Mock::default();
    *mock.merge.lock().unwrap() = json!({"metadata": {"finalizers": []}});
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = incoming.local_addr().unwrap().to_string();
    let routes = Server::builder()
        .add_service(ProvidersServer::new(mock.clone()))
        .add_service(ClusterActuatorServer::new(mock.clone()));
    tokio::spawn(routes.serve_with_incoming(incoming));

    let held = json!({"metadata": {"finalizers": ["kubermatic.k8c.io/delete-nodes"]}});
    site.credentials(json!({"unrelated": "hunter2"}))
        .amend(merged(held.clone(), json!({"spec": {"oidc": {"clientSecret": "hunter2"}}})));
    let stage = Stage::set(&site).await;
    stage.deploy(&site).await;
    let _shim = stage.shim(&address, &[NO_LEASE]).await;
    let cluster = stage.says(&site, "the shim's policy does not allow a request to patch Cluster").await;
    assert_eq!(cluster["metadata"]["finalizers"], held["metadata"]["finalizers"]);

    let request = mock.requests.lock().unwrap().remove(0);
    assert_eq!(request.observed.as_ref().unwrap().secrets[0].data.len(), 2);
    let sent = serde_json::to_string(&request).unwrap();
    assert!(sent.contains("aws-frankfurt") && !sent.contains("hunter2") && !sent.contains("openstack-sandbox"));
}
