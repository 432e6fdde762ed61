//! The shim lends its rights only as far as its own policy goes, whatever the service asks.

use std::sync::{Arc, Mutex};

use futures::stream::{Iter, iter};
use serde_json::{Value, json};
use tonic::{
    Request, Response, Status,
    transport::{Server, server::TcpIncoming},
};
use trowel_api::v1::{
    Change, Done, Event, InfrastructureRequest, Need, Outcome, Query,
    event::Kind,
    infrastructure_actuator_server::{InfrastructureActuator, InfrastructureActuatorServer},
    outcome,
};

use super::{Stage, on_stage};
use crate::support::{assert_contains, cloud::text, merged};

on_stage!(what_the_policy_does_not_list_is_refused_whole, a_secret_of_another_namespace_is_not_read);

/// A service that gives every call the same outcome.
#[derive(Clone, Default)]
struct Mock {
    outcome: Arc<Mutex<Outcome>>,
    requests: Arc<Mutex<Vec<InfrastructureRequest>>>,
}

type Events = Iter<std::array::IntoIter<Result<Event, Status>, 1>>;

#[tonic::async_trait]
impl InfrastructureActuator for Mock {
    type ReconcileStream = Events;
    type DeleteStream = Events;
    type MigrateStream = Events;
    type RestoreStream = Events;

    async fn reconcile(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.requests.lock().unwrap().push(request.into_inner());
        Ok(Response::new(iter([Ok(Kind::Outcome(self.outcome.lock().unwrap().clone()).into())])))
    }

    async fn delete(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.reconcile(request).await
    }

    async fn migrate(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.reconcile(request).await
    }

    async fn restore(&self, request: Request<InfrastructureRequest>) -> Result<Response<Events>, Status> {
        self.reconcile(request).await
    }
}

impl Mock {
    /// Returns its address.
    fn serve(&self) -> String {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let address = incoming.local_addr().unwrap().to_string();
        tokio::spawn(Server::builder().serve_with_incoming(InfrastructureActuatorServer::new(self.clone()), incoming));
        address
    }
}

async fn what_the_policy_does_not_list_is_refused_whole(mut stage: Stage) {
    let ca = merged(stage.shoot.secret.clone(), json!({"metadata": {"name": "ca"}}));
    let pod = stage.shoot.pod("kube-apiserver", "none");
    stage.shoot.others = vec![ca.clone(), pod.clone()];
    let (Stage { seed, shoot, .. }, mock) = (&stage, Mock::default());
    let _shim = seed.shim(&mock.serve(), &["--types", "openstack"]).await;
    seed.deploy(shoot).await;

    let own = &shoot.infrastructure;
    let need =
        |query| Outcome { result: Some(outcome::Result::Need(Need { queries: vec![query] })), ..Outcome::default() };
    let allowed = Change::patch(own, "status", &json!({"status": {"state": {"written": true}}}), "");
    let done = |change| Outcome {
        changes: vec![allowed.clone(), change],
        result: Some(outcome::Result::Done(Done {})),
        ..Outcome::default()
    };
    let requests = [
        (need(Query::core("Secret", &shoot.name, "ca")), format!("read Secret {}/ca", shoot.name)),
        (need(Query::core("Secret", "kube-system", "")), "read Secret kube-system/".to_owned()),
        (done(Change::delete(&ca, "")), format!("delete Secret {}/ca", shoot.name)),
        (done(Change::delete(&pod, "")), "delete Pod".to_owned()),
        (
            done(Change::patch(own, "", &json!({"spec": {"secretRef": {"name": "ca"}}}), "")),
            "patch Infrastructure".to_owned(),
        ),
        (done(Change::patch(own, "status", &json!({"status": {"resources": []}}), "")), "patch the status".to_owned()),
    ];
    for (outcome, refused) in requests {
        *mock.outcome.lock().unwrap() = outcome;
        seed.ask(shoot, "reconcile").await;
        let refusal = format!("policy does not allow a request to {refused}");
        let object =
            seed.until(shoot, &refusal, |object| object["status"]["lastError"].to_string().contains(&refusal)).await;
        assert_eq!((&object["status"]["state"], &object["spec"]), (&Value::Null, &own["spec"]));
    }
    assert!(seed.get(&ca).await.is_object() && seed.get(&pod).await["metadata"]["deletionTimestamp"].is_null());
    for request in mock.requests.lock().unwrap().iter() {
        assert_eq!(request.observed.as_ref().unwrap().secrets.len(), 1);
    }
}

async fn a_secret_of_another_namespace_is_not_read(mut stage: Stage) {
    let owner = stage.world.neighbour().shoot;
    stage.seed.prepare(&owner).await;
    stage.shoot.infrastructure["spec"]["secretRef"]["namespace"] = json!(owner.name);
    let _shim = stage.shim(&[]).await;
    stage.seed.deploy(&stage.shoot).await;
    let description = text(&stage.seed.failed(&stage.shoot).await["lastError"]["description"]);
    assert_contains(description, format!("does not allow a request to read Secret {}/cloudprovider", owner.name));
    assert!(stage.world.simulator().take_requests().is_empty());
}
