//! `trowel inventory`: what each cluster has, and what in its cloud project no cluster in sight has.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    process::ExitCode,
};

use console::Style;
use futures::{StreamExt, stream};
use serde::Serialize;
use trowel_api::{
    plan::SURVEYED_AS,
    v1::{Resource, resource::Standing},
};

use super::{
    Args,
    answer::Answer,
    diff,
    sources::{Question, Sources},
};
use crate::cli::{
    Output,
    page::{Page, count, progress_bar},
    terminal::say,
};

/// The exit code if a resource is missing, unused or of no cluster.
const EXIT_AMISS: u8 = 2;

/// This is also the JSON output.
#[derive(Default, Serialize)]
struct Inventory {
    clusters: Vec<Cluster>,
    /// The resources that belong to no cluster that was looked at, by cloud project.
    unclaimed: BTreeMap<String, Vec<Resource>>,
    /// How many resources bear the names of other clusters, when only some of the seed's were looked at.
    #[serde(rename = "notJudged")]
    not_judged: usize,
}

#[derive(Clone, Default, Serialize)]
struct Cluster {
    name: String,
    resources: Vec<Resource>,
    failures: Vec<String>,
    warnings: Vec<String>,
    skipped: Option<String>,
    #[serde(skip)]
    aliases: Vec<String>,
}

pub async fn run(args: Args, only_problems: bool) -> anyhow::Result<ExitCode> {
    let sources = Sources::open(&args).await?;
    sources.files.warn_of_unread_kinds();
    let bar = progress_bar(sources.clusters.len());
    let projects = RefCell::new(BTreeMap::new());
    let clusters = stream::iter(&sources.clusters).map(async |cluster| {
        let surveyed = projects.borrow().keys().cloned().collect();
        let answers = sources.ask(cluster, Question::Inventory(surveyed)).await;
        bar.inc(1);
        Cluster::of(cluster.name(), answers, &mut projects.borrow_mut())
    });
    let clusters = clusters.buffer_unordered(args.concurrency.get()).collect().await;
    bar.finish_and_clear();

    let mut inventory = Inventory::sort_out(clusters, projects.take());
    // Any cluster that was not looked at may be using them, even one that they are not named after.
    if args.namespace().is_some() || args.selector.as_ref().is_some_and(|selector| !selector.is_empty()) {
        inventory.not_judged = std::mem::take(&mut inventory.unclaimed).values().flatten().count();
    }
    match args.output {
        Output::Json if only_problems => say(serde_json::to_string_pretty(&inventory.problems())?),
        Output::Json => say(serde_json::to_string_pretty(&inventory)?),
        Output::Text => {
            let mut page = if only_problems { inventory.problems().page() } else { inventory.page() };
            inventory.add_totals(&mut page);
            page.print(&bar);
        }
    }
    let is_amiss =
        !inventory.unclaimed.is_empty() || inventory.count(Standing::Missing) + inventory.count(Standing::Marked) > 0;
    let has_seen_nothing =
        inventory.clusters.iter().all(|cluster| cluster.skipped.is_some() && cluster.resources.is_empty());
    if inventory.failed() > 0 || has_seen_nothing {
        Ok(ExitCode::FAILURE)
    } else if is_amiss {
        Ok(ExitCode::from(EXIT_AMISS))
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

impl Cluster {
    fn of(name: &str, answers: Vec<Answer>, projects: &mut BTreeMap<String, Vec<Resource>>) -> Self {
        let mut cluster = Self { name: name.to_owned(), aliases: vec![name.to_owned()], ..Self::default() };
        for answer in answers {
            cluster.failures.extend(diff::failure(&answer));
            cluster.warnings.extend(answer.plan.warnings);
            cluster.skipped = cluster.skipped.or(answer.skipped);
            let holdings = answer.plan.holdings.unwrap_or_default();
            cluster.resources.extend(holdings.resources);
            cluster.aliases.extend(holdings.aliases.into_iter().chain(answer.aliases));
            if !holdings.surveyed.is_empty() {
                projects.insert(holdings.surveyed, holdings.marked);
            }
        }
        cluster
    }
}

/// Not every cloud has IDs, and Azure's names have no case.
fn identity(resource: &Resource) -> String {
    if resource.id.is_empty() {
        format!("{} {}", resource.kind, resource.name.to_lowercase())
    } else {
        resource.id.clone()
    }
}

impl Inventory {
    /// Gives each marked resource that no cluster has listed to the cluster that it is named for, if there is one.
    fn sort_out(mut clusters: Vec<Cluster>, projects: BTreeMap<String, Vec<Resource>>) -> Self {
        clusters.sort_by(|a, b| a.name.cmp(&b.name));
        let mut listed: HashSet<_> = clusters.iter().flat_map(|cluster| &cluster.resources).map(identity).collect();
        let mut by_alias = HashMap::new();
        for (index, cluster) in clusters.iter().enumerate() {
            for alias in &cluster.aliases {
                by_alias.insert(alias.clone(), index);
            }
        }
        let mut unclaimed = BTreeMap::<_, Vec<_>>::new();
        for (surveyed, marked) in projects {
            let project = surveyed.split(SURVEYED_AS).next().unwrap_or_default().to_owned();
            for resource in marked {
                if !listed.insert(identity(&resource)) {
                    continue;
                }
                match resource.clusters.iter().find_map(|alias| by_alias.get(alias).copied()) {
                    // A cluster that was not read to its end may well be using it.
                    Some(index) if !clusters[index].failures.is_empty() || clusters[index].skipped.is_some() => {}
                    Some(index) => clusters[index].resources.push(resource),
                    None => unclaimed.entry(project.clone()).or_default().push(resource),
                }
            }
        }
        Self { clusters, unclaimed, not_judged: 0 }
    }

    /// Without what is as it should be. A cluster that could not be read stays, since it may hide a problem.
    fn problems(&self) -> Self {
        let mut clusters = self.clusters.clone();
        for cluster in &mut clusters {
            cluster.resources.retain(|resource| matches!(resource.standing(), Standing::Missing | Standing::Marked));
        }
        clusters.retain(|cluster| !cluster.resources.is_empty() || !cluster.failures.is_empty());
        Self { clusters, unclaimed: self.unclaimed.clone(), not_judged: self.not_judged }
    }

    fn count(&self, standing: Standing) -> usize {
        self.clusters
            .iter()
            .flat_map(|cluster| &cluster.resources)
            .filter(|resource| resource.standing() == standing)
            .count()
    }

    fn failed(&self) -> usize {
        self.clusters.iter().filter(|cluster| !cluster.failures.is_empty()).count()
    }

    fn page(&self) -> Page {
        let mut page = Page::new();
        let plain = Style::new();
        for cluster in &self.clusters {
            page.text(0, &cluster.name, Style::new().bold());
            let mut resources = Vec::from_iter(&cluster.resources);
            resources.sort_by_key(|resource| resource.standing);
            for resource in resources {
                let (lead, style, note) = match resource.standing() {
                    Standing::Owned => ("  owns     ", Style::new().green(), ""),
                    Standing::Missing => ("  missing  ", Style::new().red(), " is not in the cloud"),
                    Standing::Marked => (
                        "  unused   ",
                        Style::new().yellow(),
                        " bears the cluster's name, but is not the one that it uses",
                    ),
                    Standing::Used | Standing::Unspecified => ("  uses     ", Style::new().dim(), ""),
                };
                line(&mut page, (lead, style), resource, note);
            }
            let remarks = [
                ("  skipped: ", Style::new().dim(), cluster.skipped.as_slice()),
                ("  warning: ", Style::new().yellow(), &cluster.warnings),
                ("  error: ", Style::new().red().bold(), &cluster.failures),
            ];
            for (lead, style, texts) in remarks {
                for text in texts {
                    page.line((lead, style.clone()), &[(text, plain.clone())]);
                }
            }
            page.blank();
        }
        for (project, resources) in &self.unclaimed {
            page.text(0, &format!("Of no cluster in sight, in {project}"), Style::new().bold());
            for resource in resources {
                line(
                    &mut page,
                    ("  ?  ", Style::new().yellow()),
                    resource,
                    &format!(" of {}", resource.clusters.join(" or ")),
                );
            }
            page.blank();
        }
        page
    }

    fn add_totals(&self, page: &mut Page) {
        let owned = self.count(Standing::Owned);
        let missing = self.count(Standing::Missing);
        let unused = self.count(Standing::Marked);
        let unclaimed = self.unclaimed.values().flatten().count();
        let others = match self.not_judged {
            0 => format!(", {unclaimed} of no cluster in sight."),
            others => format!(
                ". Not judged: {} named after other clusters; -A without -l looks at all.",
                count(others, "resource")
            ),
        };
        let totals = format!("{owned} owned, {missing} missing, {unused} unused{others}");
        page.text(0, &format!("{}: {totals}", count(self.clusters.len(), "cluster")), Style::new().bold());
        if self.failed() > 0 {
            page.text(
                0,
                &format!(
                    "The inventory is incomplete: {} failed, and may own more than is shown.",
                    count(self.failed(), "cluster")
                ),
                Style::new().red(),
            );
        }
        if unclaimed > 0 {
            let caution = "Nothing was deleted. What is of no cluster in sight may be owned by another seed cluster. \
                           Check that, and then `trowel prune` deletes it.";
            page.text(0, caution, Style::new());
        }
    }
}

fn line(page: &mut Page, lead: (&str, Style), resource: &Resource, note: &str) {
    let id = if resource.id.is_empty() || resource.id == resource.name {
        String::new()
    } else {
        format!(" {}", resource.id)
    };
    page.line(
        lead,
        &[
            (&format!("{} {}", resource.kind, resource.name), Style::new()),
            (&id, Style::new().dim()),
            (note, Style::new()),
        ],
    );
}
