//! The actuator's hooks for a Worker on AWS. It has nothing in the cloud but its machines.

use async_trait::async_trait;
use serde_json::json;
use trowel_actuator::{
    GardenerCall,
    worker::{Flow, Naming, Quirks, Stage, Wanted, WorkerContext, WorkerHooks, WorkerProvider},
};
use trowel_api::v1::Query;
use trowel_gardener::worker::Pool;

use super::{machine_error::FAILURES, pools::Pools, shown};

const QUIRKS: Quirks = Quirks {
    identity_keys: &[
        // Static keys.
        "accessKeyID",
        "secretAccessKey",
        // The same, as older class Secrets name them. MCM prefers these, so they must go when the keys change.
        "providerAccessKeyId",
        "providerSecretAccessKey",
        // Workload identity. MCM reads the token from that file.
        "roleARN",
        "workloadIdentityTokenFile",
    ],
    endpoint_keys: &[],
    class_secret_label: None,
    failures: FAILURES,
    rolling_fields: &[
        ("machineType", "/providerSpec/machineType"),
        ("machineImage.name", "/metadata/labels/operatingSystemName"),
        ("machineImage.version", "/metadata/labels/operatingSystemVersion"),
        ("volume.size", "/providerSpec/blockDevices/0/ebs/volumeSize"),
        ("volume.type", "/providerSpec/blockDevices/0/ebs/volumeType"),
        ("providerConfig.volume.iops", "/providerSpec/blockDevices/0/ebs/iops"),
        ("providerConfig.volume.throughput", "/providerSpec/blockDevices/0/ebs/throughput"),
        ("providerConfig.iamInstanceProfile.name", "/providerSpec/iam/name"),
        ("providerConfig.iamInstanceProfile.arn", "/providerSpec/iam/arn"),
        ("providerConfig.instanceMetadataOptions.httpTokens", "/providerSpec/instanceMetadataOptions/httpTokens"),
        (
            "providerConfig.instanceMetadataOptions.httpPutResponseHopLimit",
            "/providerSpec/instanceMetadataOptions/httpPutResponseHopLimit",
        ),
        ("providerConfig.instanceMarketOptions.marketType", "/providerSpec/instanceMarketOptions/marketType"),
    ],
    spread_rolling_fields: &[
        ("volume.encrypted", shown::is_root_encrypted),
        ("dataVolumes", shown::data_volumes),
        ("providerConfig.dataVolumes", shown::data_volume_settings),
        ("providerConfig.networkInterfaces", shown::interfaces),
        ("providerConfig.cpuOptions", |class| shown::block(class, "cpuOptions")),
        ("providerConfig.capacityReservation", |class| shown::block(class, "capacityReservation")),
        ("providerConfig.placement", |class| shown::block(class, "placement")),
    ],
};

/// It is its own hooks, since a call has nothing to remember.
pub struct Workers;

impl WorkerProvider for Workers {
    fn quirks(&self) -> &'static Quirks {
        &QUIRKS
    }

    fn start<'a>(&'a self, _: &GardenerCall) -> Box<dyn WorkerHooks + 'a> {
        Box::new(Self)
    }
}

#[async_trait]
impl WorkerHooks for Workers {
    fn queries(&self, _: &WorkerContext<'_>, _: Stage) -> Vec<Query> {
        Vec::new()
    }

    fn wanted<'p>(&self, cx: &WorkerContext<'p>, pools: &'p [Pool], naming: Naming<'p>) -> Flow<Vec<Wanted<'p>>> {
        let blueprints = Pools::check(&cx.call.subject, cx.cluster(), pools)?.blueprints(naming)?;
        Ok(naming.name_all(blueprints))
    }

    async fn prepare<'p>(&mut self, cx: &mut WorkerContext<'_>, pools: &'p [Pool], _: Naming<'p>) -> Flow {
        let status = Pools::check(&cx.call.subject, cx.cluster(), pools)?.status();
        cx.set_status(json!({"providerStatus": status.to_value()}));
        Ok(())
    }

    async fn delete(&mut self, _: &mut WorkerContext<'_>) -> Flow {
        Ok(())
    }
}
