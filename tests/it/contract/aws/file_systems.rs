//! EFS: file systems and their mount targets.

use std::time::Duration;

use serde_json::{Value, json};
use trowel_sandbox::Service;

use super::{LONG, Network, refused};
use crate::contract::each;
use crate::support::aws::{Aws, on_both_aws};
use crate::support::cloud::text;

on_both_aws!(a_token_makes_one_file_system_which_its_mount_targets_keep);

const NONE: Value = Value::Null;

pub fn file_system() -> Value {
    json!({"CreationToken": "once", "Encrypted": true, "Tags": [{"Key": "Name", "Value": "shoot"}]})
}

async fn a_token_makes_one_file_system_which_its_mount_targets_keep(aws: Aws) {
    let Network { vpc, subnet, .. } = aws.given_network().await;
    let id = text(&aws.efs("POST", "file-systems", file_system()).await["FileSystemId"]);
    assert_eq!(refused(aws.try_efs("POST", "file-systems", file_system()).await), "409 FileSystemAlreadyExists");
    let found = aws.efs("GET", "file-systems?CreationToken=once", NONE).await["FileSystems"][0].take();
    assert_eq!((&found["FileSystemId"], &found["Tags"]), (&json!(id), &file_system()["Tags"]));

    let group = aws.given_group(&vpc, "nodes").await;
    let mount = json!({"FileSystemId": id, "SubnetId": subnet, "SecurityGroups": [group]});
    let target = text(&aws.efs("POST", "mount-targets", mount).await["MountTargetId"]);
    let groups = aws.efs("GET", &format!("mount-targets/{target}/security-groups"), NONE).await;
    assert_eq!(groups["SecurityGroups"], json!([group]));
    let same_zone = json!({"FileSystemId": id, "SubnetId": aws.given_subnet(&vpc, "10.0.1.0/24").await});
    assert_eq!(refused(aws.try_efs("POST", "mount-targets", same_zone).await), "409 MountTargetConflict");

    let path = format!("file-systems/{id}");
    assert_eq!(refused(aws.try_efs("DELETE", &path, NONE).await), "409 FileSystemInUse");
    aws.efs("DELETE", &format!("mount-targets/{target}"), NONE).await;
    aws.efs("DELETE", &path, NONE).await;
    assert_eq!(refused(aws.try_efs("DELETE", &path, NONE).await), "404 FileSystemNotFound");
}

#[tokio::test]
async fn each_step_takes_time_and_the_interface_goes_last() {
    let aws = Aws::simulated().await;
    aws.configure(|options| (options.file_system_delay, options.interface_linger) = (LONG, LONG));
    let subnet = aws.given_network().await.subnet;
    let id = text(&aws.efs("POST", "file-systems", file_system()).await["FileSystemId"]);
    let mount = json!({"FileSystemId": id, "SubnetId": subnet});
    let too_early = aws.try_efs("POST", "mount-targets", mount.clone()).await;
    assert_eq!(refused(too_early), "409 IncorrectFileSystemLifeCycleState");

    aws.configure(|options| options.file_system_delay = Duration::ZERO);
    let target = text(&aws.efs("POST", "mount-targets", mount).await["MountTargetId"]);
    aws.configure(|options| options.file_system_delay = LONG);
    let states = async || {
        each(&aws.efs("GET", &format!("mount-targets?FileSystemId={id}"), NONE).await["MountTargets"], "LifeCycleState")
    };
    assert_eq!(states().await, ["available"]);
    aws.efs("DELETE", &format!("mount-targets/{target}"), NONE).await;
    assert_eq!(states().await, ["deleting"]);
    assert_eq!(refused(aws.try_efs("DELETE", &format!("file-systems/{id}"), NONE).await), "409 FileSystemInUse");

    aws.configure(|options| options.file_system_delay = Duration::ZERO);
    assert!(states().await.is_empty());
    let delete = format!("DeleteSubnet SubnetId={subnet}");
    assert_eq!(aws.error(&delete).await, "DependencyViolation");
    aws.configure(|options| options.interface_linger = Duration::ZERO);
    aws.run(&delete).await;
}

#[tokio::test]
async fn a_recorded_request_tells_its_action_and_whether_it_writes() {
    let aws = Aws::simulated().await.front_door();
    aws.efs("POST", "file-systems", file_system()).await;
    aws.efs("GET", "file-systems", NONE).await;
    let seen = aws.simulator().take_requests();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|request| (request.service, request.action(), request.is_write()))),
        [(Service::Efs, "CreateFileSystem", true), (Service::Efs, "DescribeFileSystems", false)]
    );
}
