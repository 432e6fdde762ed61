//! Calls to the service.

use std::{error::Error, sync::Arc, time::Duration};

use prost::Message;
use tonic::{Code, ConnectError, Status, Streaming, transport::Channel};

use crate::{
    MAX_MESSAGE_BYTES, Operation, Request, Wire,
    address::{AddressError, Link},
    replicas::Replicas,
    trace::traced_request,
    v1::{
        Event, ListProvidersRequest, ListProvidersResponse, PruneRequest, StopRequest, TakeRequest,
        cluster_actuator_client::ClusterActuatorClient, infrastructure_actuator_client::InfrastructureActuatorClient,
        inventory_client::InventoryClient, leftovers_client::LeftoversClient, providers_client::ProvidersClient,
        runs_client::RunsClient, worker_actuator_client::WorkerActuatorClient,
    },
};

/// A call that has not been stopped by then is cancelled instead.
const STOP_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Client(Target);

#[derive(Clone)]
enum Target {
    Channel(Channel),
    Replicas(Arc<Replicas>),
}

impl Client {
    /// A client that does not use TLS.
    pub fn new(addresses: &str, allow_plaintext: bool) -> Result<Self, AddressError> {
        Self::with(addresses, Link::Plaintext { has_consent: allow_plaintext })
    }

    /// `addresses` are URLs with commas between. Each address that one resolves to is a replica.
    pub fn with(addresses: &str, link: Link) -> Result<Self, AddressError> {
        let names = addresses.split(',').map(|address| link.name(address.trim())).collect::<Result<_, _>>()?;
        Ok(Self(Target::Replicas(Replicas::new(names, link))))
    }

    pub fn over(channel: Channel) -> Self {
        Self(Target::Channel(channel))
    }

    pub async fn providers(&self) -> Result<ListProvidersResponse, Status> {
        let list = async |channel| Ok(ProvidersClient::new(channel).list(ListProvidersRequest {}).await?.into_inner());
        let mut tried = 1;
        loop {
            match self.on_replica("", list).await {
                Err(status) if self.has_another(&status, tried) => tried += 1,
                result => return result,
            }
        }
    }

    /// Tries the cluster's replica. If that one does not take the call, the next call goes to another.
    pub async fn call(&self, operation: Operation, request: impl Into<Request>) -> Result<Streaming<Event>, Status> {
        let request = request.into();
        self.on_replica(&request.cluster(), |channel| send(channel, operation, request)).await
    }

    /// Asks the cluster's replica to end a call in good order. Returns whether it will.
    pub(crate) async fn stop(&self, cluster: &str, run_id: &str) -> bool {
        let request = StopRequest { run_id: run_id.to_owned() };
        let stop = self.on_replica(cluster, async |channel| RunsClient::new(channel).stop(request).await);
        matches!(tokio::time::timeout(STOP_LIMIT, stop).await, Ok(Ok(reply)) if reply.get_ref().found)
    }

    /// Whether to repeat a call at once on another replica, after `tried` replicas have not accepted it.
    pub(crate) fn has_another(&self, status: &Status, tried: usize) -> bool {
        let was_not_accepted = status.code() == Code::Unavailable && !may_have_started(status);
        was_not_accepted && matches!(&self.0, Target::Replicas(replicas) if tried < replicas.count())
    }

    async fn on_replica<T, F>(&self, cluster: &str, call: impl FnOnce(Channel) -> F) -> Result<T, Status>
    where
        F: Future<Output = Result<T, Status>>,
    {
        let replicas = match &self.0 {
            Target::Channel(channel) => return call(channel.clone()).await,
            Target::Replicas(replicas) => replicas,
        };
        let (address, channel) = replicas.pick(cluster).await?;
        call(channel).await.inspect_err(|status| {
            if status.code() == Code::Unavailable || status.source().is_some() {
                replicas.avoid(address);
            }
        })
    }
}

/// A status with a source is the transport's. Unless that failed to connect, the request may have arrived.
pub(crate) fn may_have_started(status: &Status) -> bool {
    let mut causes = std::iter::successors(status.source(), |cause| (*cause).source());
    status.source().is_some() && !causes.any(|cause| cause.is::<ConnectError>())
}

async fn send(channel: Channel, operation: Operation, mut request: Request) -> Result<Streaming<Event>, Status> {
    if let Some(surveyed) = request.surveyed.take() {
        let request = TakeRequest { subject: Some(Wire::from(request).into()), surveyed };
        check_size(request.encoded_len())?;
        let mut inventory = InventoryClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        return Ok(inventory.take(traced_request(request)).await?.into_inner());
    }
    if let Some(gone) = request.pruned.take() {
        let request = PruneRequest::new(request.into(), gone);
        check_size(request.encoded_len())?;
        let mut leftovers = LeftoversClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        return Ok(leftovers.prune(traced_request(request)).await?.into_inner());
    }
    let read_only = request.read_only;
    // The generated clients have the same methods, but no trait in common.
    macro_rules! send {
        ($client:ident, $request:ident, $($operation:ident $(if $condition:ident)? => $method:ident),*) => {{
            check_size($request.encoded_len())?;
            let mut actuator = $client::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
            match operation {
                $(Operation::$operation $(if $condition)? => actuator.$method(traced_request($request)).await,)*
                _ if read_only => Err(Status::unimplemented(format!("this {operation} cannot be verified"))),
                Operation::Reconcile => actuator.reconcile(traced_request($request)).await,
                Operation::Delete => actuator.delete(traced_request($request)).await,
                #[allow(unreachable_patterns)]
                _ => Err(Status::unimplemented(format!("a Kubermatic Cluster has only reconcile and delete, and no {operation}"))),
            }
        }};
    }
    let reply = match Wire::from(request) {
        Wire::Infrastructure(request) => {
            send!(InfrastructureActuatorClient, request, Reconcile if read_only => verify, Migrate => migrate, Restore => restore)
        }
        Wire::Worker(request) => {
            send!(WorkerActuatorClient, request, Reconcile if read_only => verify, Migrate => migrate, Restore => restore)
        }
        Wire::Cluster(request) => send!(ClusterActuatorClient, request,),
    };
    Ok(reply?.into_inner())
}

/// Checked beforehand, because a failure while sending would look like a broken connection.
fn check_size(size: usize) -> Result<(), Status> {
    if size > MAX_MESSAGE_BYTES {
        return Err(Status::out_of_range(format!("the request is {size} bytes, and the limit is {MAX_MESSAGE_BYTES}")));
    }
    Ok(())
}
