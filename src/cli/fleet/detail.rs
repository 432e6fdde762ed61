//! One cluster in depth.

use console::Style;
use jiff::Timestamp;
use trowel_shim::fleet::{ClusterStatus, Controller, Detail};

use super::table::{age, colour, describe};
use crate::cli::page::{Page, count};

/// How many of the latest changes are shown. JSON has them all.
const CHANGES_SHOWN: usize = 20;

pub fn show(page: &mut Page, cluster: &ClusterStatus, detail: &Detail, now: Timestamp) {
    let plain = Style::new;
    let controller = match cluster.controller {
        Controller::Trowel => "Trowel",
        Controller::Go => "the Go controller",
        Controller::Both => "Trowel and the Go controller",
    };
    page.text(0, &format!("{} on {}, controlled by {controller}", cluster.name, cluster.provider), plain().bold());
    if cluster.findings.is_empty() {
        page.text(2, "All is well.", plain().green());
    }
    for finding in &cluster.findings {
        let since = finding.since.map(|since| format!(" for {}", age(Some(since), now))).unwrap_or_default();
        let kind = if finding.kind.is_empty() { String::new() } else { format!("{}: ", finding.kind) };
        let lead = format!("  {}{since}: ", finding.state.as_str());
        page.line((&lead, colour(finding.state)), &[(&kind, plain()), (&describe(finding, usize::MAX), plain())]);
    }

    page.blank();
    for object in &detail.objects {
        let time = object.time.map(|time| format!(", {} ago", age(Some(time), now))).unwrap_or_default();
        page.text(2, &format!("{} {}: {}{time}", object.kind, object.name, object.state), plain());
    }
    for pool in &detail.pools {
        let outdated = if pool.outdated > 0 { format!(", {} on an older class", pool.outdated) } else { String::new() };
        page.text(
            2,
            &format!("pool {}: {}, {} available{outdated}", pool.name, count(pool.machines, "machine"), pool.available),
            plain(),
        );
    }

    page.blank();
    page.text(0, "Recent changes", plain().bold());
    let (earlier, latest) = detail.changes.split_at(detail.changes.len().saturating_sub(CHANGES_SHOWN));
    if !earlier.is_empty() {
        page.text(2, &format!("{} before these; -o json has all", earlier.len()), plain().dim());
    }
    for change in latest {
        let time = change.time.map_or("-".to_owned(), |time| format!("{time:.0}"));
        page.line((&format!("  {time}  "), plain().dim()), &[(&change.record.to_string(), plain())]);
    }
    if latest.is_empty() {
        page.text(2, "None that Kubernetes still has an event of. The logs have them all.", plain().dim());
    }
}
