//! Reading the Cluster of a run. Of one that is too large to be read whole, only what is used is read.

use serde_json::Value;
use trowel_api::FieldFilter::{self, All, AllBut, Only};

use crate::{SeedClient, kinds::KUBERMATIC_CLUSTER, seed::Error};

/// Without the parts of the spec that have nothing to do with the cloud.
pub const USED: FieldFilter = AllBut(&[
    ("metadata", FieldFilter::METADATA),
    (
        "spec",
        Only(&[
            ("pause", All),
            ("cloud", All),
            ("clusterNetwork", Only(&[("pods", All)])),
            ("componentsOverride", Only(&[("apiserver", Only(&[("nodePortRange", All)]))])),
        ]),
    ),
]);

/// The Cluster, and a client that parses the replies to writes as the Cluster was parsed. `None` if it is gone.
pub async fn read(seed: &SeedClient, name: &str) -> Result<Option<(SeedClient, Value)>, Error> {
    let place = KUBERMATIC_CLUSTER.at("", name);
    match seed.get(place).await {
        Err(error) if error.is_too_large() => {
            let seed = seed.parsing_only(USED);
            Ok(seed.get(place).await?.map(|cluster| (seed, cluster)))
        }
        read => Ok(read?.map(|cluster| (seed.clone(), cluster))),
    }
}
