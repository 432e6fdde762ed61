//! The command line. It only wires the other crates together and shows what they do.

mod confirm;
mod daemon;
mod demo;
mod display;
mod documents;
mod fields;
mod fleet;
mod help;
mod job;
mod kinds;
mod kubeconfig;
mod lines;
mod link;
mod log_writer;
mod manifests;
mod memory;
mod operate;
mod page;
mod sandbox;
mod scale;
mod selector;
mod serve;
mod service;
mod settings;
mod shim;
mod summary;
mod survey;
mod switch;
mod telemetry;
mod terminal;
mod yaml;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use trowel_api::{Operation, text::printable};

const MAX_ERROR: usize = 2000;
const MAX_THREADS: usize = 4;

/// Does the cloud work of a Kubernetes-as-a-service platform. Try `trowel demo`.
#[derive(Parser)]
#[command(version, max_term_width = 110, after_help = help::TROWEL)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Take a cluster through its life on a simulated cloud, with no set-up
    #[command(after_help = help::DEMO)]
    Demo(demo::Args),
    /// Show how the clusters of a seed are doing. Exit code 0: all is well; 2: something needs attention; 1: an error
    #[command(after_help = help::STATUS)]
    Status(fleet::status::Args),
    /// Show what would change, and change nothing. Exit code 0: nothing; 2: something, or work is under way; 1: an error
    #[command(after_help = help::PLAN)]
    Plan {
        #[command(flatten)]
        args: survey::Args,
        /// Plan a deletion
        #[arg(long, env = "TROWEL_DELETE", value_parser = clap::builder::BoolishValueParser::new())]
        delete: bool,
    },
    /// List what clusters own, what they miss, and what has been left behind. Exit codes as for plan
    #[command(after_help = help::INVENTORY)]
    Inventory {
        #[command(flatten)]
        args: survey::Args,
        /// Show only what is missing, unused or of no cluster
        #[arg(long, env = "TROWEL_PROBLEMS", value_parser = clap::builder::BoolishValueParser::new())]
        problems: bool,
    },
    /// Delete what a cluster that no longer exists has left. Exit code 0: done; 2: some is left; 1: refused, or an error
    #[command(after_help = help::PRUNE)]
    Prune(survey::prune::Args),
    /// Stop all of Trowel's writes for some clusters. Exit code 0: done; 2: not every controller has stopped; 1: an error
    #[command(after_help = help::PAUSE)]
    Pause {
        #[command(flatten)]
        args: fleet::pause::Args,
        /// Why, for whoever finds the cluster paused
        #[arg(long, env = "TROWEL_REASON", value_name = "TEXT", value_parser = fleet::pause::reason)]
        reason: Option<String>,
    },
    /// End a pause, and serve the requests that have come meanwhile. Exit codes as for pause
    #[command(after_help = help::RESUME)]
    Resume(fleet::pause::Args),
    /// Move Shoots from the Go extension to Trowel, in waves. Exit code 0: done; 2: some were refused; 1: it stopped
    #[command(after_help = help::TAKE)]
    Take(switch::take::Args),
    /// Move Shoots from Trowel back to the Go extension. Exit codes as for take
    #[command(after_help = help::HAND_BACK)]
    HandBack(switch::hand_back::Args),
    /// Run the gRPC service
    #[command(after_help = help::SERVE)]
    Serve(serve::Args),
    /// Run only the simulated clouds, for several replicas of the service to share
    #[command(after_help = help::SANDBOX)]
    Sandbox(sandbox::Args),
    /// Forward a platform's custom resources to the service
    #[command(subcommand)]
    #[command(after_help = help::SHIM)]
    Shim(shim::Platform),
    /// Scale one of Trowel's own Deployments, as the chart's hooks do
    #[command(after_help = help::SCALE)]
    Scale(scale::Args),
    /// Create or repair the cloud resources and machine objects that manifests describe
    #[command(after_help = help::RECONCILE)]
    Reconcile(operate::Args),
    /// Remove the cloud resources that manifests describe
    #[command(after_help = help::DELETE)]
    Delete {
        #[command(flatten)]
        args: operate::Args,
        /// Leave the cloud as it is, and so need no credentials
        #[arg(long, env = "TROWEL_FORCE", value_parser = clap::builder::BoolishValueParser::new())]
        force: bool,
        /// Do not ask first. Without a terminal nobody is asked anyway
        #[arg(short, long, env = "TROWEL_YES", value_parser = clap::builder::BoolishValueParser::new())]
        yes: bool,
    },
    /// Let go of a cluster that moves to another seed; the cloud is untouched
    #[command(after_help = help::MIGRATE)]
    Migrate(operate::Args),
    /// Pick up a cluster that has moved, from its stored state
    #[command(after_help = help::RESTORE)]
    Restore(operate::Args),
    /// Print the script that completes these commands in a shell
    #[command(after_help = help::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let error = help::in_plain_words(error);
            let _ = error.print();
            // clap's own code for a mistake is 2, which scripts are to read as "there are changes".
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let result = runtime().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(cli.command));
        // A deposed leader must not linger, for instance over a name lookup.
        runtime.shutdown_background();
        result
    });
    let code = result.as_ref().copied().unwrap_or(ExitCode::FAILURE);
    log_writer::finish(|| {
        let Err(error) = result else { return };
        let error = printable(&help::without_error_number(&format!("{error:#}")), MAX_ERROR);
        // A daemon's final error is in the format of its log.
        if tracing::dispatcher::has_been_set() {
            tracing::error!("{error}");
        } else {
            eprintln!("{} {error}", console::style("error:").for_stderr().red().bold());
        }
    });
    code
}

/// A thread for each core of a large node would only spread the memory over as many heaps. Tokio's own
/// `TOKIO_WORKER_THREADS` sets another number.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        builder.worker_threads(std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));
    }
    builder.enable_all().build()
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let ended = match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Sandbox(args) => sandbox::run(args).await,
        Command::Shim(platform) => shim::run(platform).await,
        Command::Scale(args) => scale::run(args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "trowel", &mut script);
            terminal::say(String::from_utf8(script)?);
            Ok(())
        }
        Command::Plan { args, delete } => return survey::plan::run(args, delete).await,
        Command::Take(args) => return switch::take::run(args).await,
        Command::HandBack(args) => return switch::hand_back::run(args).await,
        Command::Inventory { args, problems } => return survey::inventory::run(args, problems).await,
        Command::Prune(args) => return survey::prune::run(args).await,
        Command::Status(args) => return fleet::status::run(args).await,
        Command::Pause { args, reason } => return fleet::pause::pause(args, reason).await,
        Command::Resume(args) => return fleet::pause::resume(args).await,
        Command::Reconcile(args) => return operate::run(Operation::Reconcile, args).await,
        Command::Delete { args, force, yes } => return operate::delete(args, force, yes).await,
        Command::Migrate(args) => return operate::run(Operation::Migrate, args).await,
        Command::Restore(args) => return operate::run(Operation::Restore, args).await,
    };
    ended.map(|()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::CommandFactory;

    #[test]
    fn every_flag_has_a_variable_named_after_it() {
        let mut commands = vec![super::Cli::command()];
        while let Some(command) = commands.pop() {
            for flag in command.get_arguments().filter(|arg| !arg.is_positional()) {
                let expected = format!("TROWEL_{}", flag.get_long().unwrap().to_uppercase().replace('-', "_"));
                assert_eq!(flag.get_env().and_then(|name| name.to_str()), Some(expected.as_str()));
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }

    #[test]
    fn every_command_has_examples_that_can_be_typed() {
        let mut commands = vec![super::Cli::command()];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.starts_with("Examples"), "{} has none", command.get_name());
            for example in help.lines().filter(|line| line.starts_with("  trowel")) {
                let words = shlex::split(example.split('>').next().unwrap()).unwrap();
                let parsed = super::Cli::command().try_get_matches_from(words);
                assert!(parsed.err().is_none_or(|error| !error.use_stderr()), "{example}");
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }

    #[test]
    fn the_kubermatic_shim_does_not_share_the_variable_that_picks_a_cluster() {
        let cli = super::Cli::command();
        let shim = cli.find_subcommand("shim").unwrap().find_subcommand("kubermatic").unwrap();
        assert!(shim.get_arguments().all(|flag| flag.get_env().is_none_or(|name| name != "TROWEL_NAMESPACE")));
        let as_upstream = "kubermatic --service 127.0.0.1:1 --seed-name s --namespace kkp".split(' ');
        let matches = shim.clone().try_get_matches_from(as_upstream).unwrap();
        assert_eq!(matches.get_one::<String>("kubermatic_namespace").unwrap(), "kkp");
    }
}
