//! machine-controller-manager (MCM) and its objects.

mod objects;

pub use objects::*;

pub const API_VERSION: &str = "machine.sapcloud.io/v1alpha1";

/// MCM's Deployment.
pub const CONTROLLER: &str = "machine-controller-manager";
pub const CONTROLLER_POD_LABEL: (&str, &str) = ("role", CONTROLLER);
/// MCM's own, and that of its provider's sidecar.
pub const FINALIZERS: [&str; 2] =
    ["machine.sapcloud.io/machine-controller-manager", "machine.sapcloud.io/machine-controller"];

/// On the Secret of a MachineClass. Some providers put it on the class too.
pub const CLASS_LABEL: (&str, &str) = ("gardener.cloud/purpose", "machineclass");
/// Makes MCM delete a Machine without draining its node.
pub const FORCE_DELETION_LABEL: (&str, &str) = ("force-deletion", "True");
/// On a MachineDeployment: when Trowel last gave it another class, and the record of that, in JSON.
pub const LAST_ROLL_ANNOTATION: &str = "trowel/last-roll";
/// On a MachineDeployment and on its nodes: the name of their pool.
pub const POOL_LABEL: &str = "worker.gardener.cloud/pool";
/// On a node: the Secret from which its node agent takes its configuration.
pub const AGENT_SECRET_LABEL: &str = "worker.gardener.cloud/gardener-node-agent-secret-name";
