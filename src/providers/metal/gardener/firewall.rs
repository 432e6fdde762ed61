//! The names that metal-stack's firewall-controller-manager (FCM) and its objects go by.

use trowel_api::v1::Change;

pub const API_VERSION: &str = "firewall.metal-stack.io/v2";
pub const DEPLOYMENT_KIND: &str = "FirewallDeployment";
pub const SET_KIND: &str = "FirewallSet";
pub const FIREWALL_KIND: &str = "Firewall";
/// Each owns the next.
pub const KINDS: [&str; 3] = [DEPLOYMENT_KIND, SET_KIND, FIREWALL_KIND];
/// The cluster's one FirewallDeployment.
pub const DEPLOYMENT: &str = "shoot-firewall";

/// FCM's Deployment.
pub const CONTROLLER: &str = "firewall-controller-manager";
/// Deleting a Firewall that has this frees its machine.
pub const FINALIZER: &str = "firewall.metal-stack.io/firewall-controller-manager";
/// Trowel's own finalizer in a migration. It keeps an owner until no object refers to it any more.
pub const DISOWNING_FINALIZER: &str = "extensions.gardener.cloud/trowel-disowning";
/// Lets FCM update the image. FCM removes it.
pub const MAINTAIN_ANNOTATION: &str = "firewall.metal-stack.io/maintain";

/// On a class Secret, where other providers have [`trowel_gardener::machine::CLASS_LABEL`].
pub const CLASS_SECRET_LABEL: (&str, &str) = ("garden.sapcloud.io/purpose", "machineclass");

/// On gardenlet's Secrets with the cluster's SSH key pair.
pub const SSH_LABELS: [(&str, &str); 3] =
    [("managed-by", "secrets-manager"), ("manager-identity", "gardenlet"), ("name", "ssh-keypair")];
pub const SSH_PUBLIC_KEY: &str = "id_rsa.pub";

/// The name of both of FCM's webhook configurations, which are cluster-scoped.
pub fn webhooks(namespace: &str) -> String {
    format!("{CONTROLLER}-{namespace}")
}

/// Marks a change that makes FCM replace the firewall, so that a plan can warn of it.
pub fn replacing_the_firewall(change: Change) -> Change {
    Change { replaces: "firewall".to_owned(), ..change }
}

/// Makes FCM act at once. FCM removes it.
pub const RECONCILE_ANNOTATION: &str = "firewall.metal-stack.io/reconcile";
