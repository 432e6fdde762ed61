//! The manual's commands print what it shows, and its links lead somewhere.
//!
//! In a `console` block, a line that begins with `$ ` is a command, and the lines below it are its output. Each of
//! those lines must be among the lines that the command prints. Their order is not checked, because Trowel reports
//! concurrent requests as they finish. A line that ends in `…` only has to match the beginning of a printed line.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::support::{
    process::{Daemon, program, run, trowel},
    repository,
};

/// The addresses that the manual and the examples use. The tests replace them with free ports.
const DEFAULT_SANDBOX: &str = "127.0.0.1:5080";
const DEFAULT_SERVICE: &str = "127.0.0.1:50051";

const FREE_PORT: &str = "127.0.0.1:0";

/// A command in the manual, with the output that is shown for it.
struct Example {
    command: String,
    output: Vec<String>,
}

/// The process that the first command of a page starts.
struct Server {
    daemon: Daemon,
    sandbox_address: String,
    /// `None` for `trowel sandbox`, which runs no service.
    service_address: Option<String>,
}

impl Server {
    async fn start(command_line: &str) -> Self {
        let args: Vec<&str> = command_line.strip_prefix("trowel ").unwrap().split(' ').collect();
        let runs_service = args[0] == "serve";
        let mut command = trowel(&args);
        command.args(["--listen", FREE_PORT]);
        if runs_service {
            command.args(["--sandbox-listen", FREE_PORT]);
        }
        let daemon = Daemon::logging(&mut command, "info");

        // AWS is the last cloud that the sandbox announces.
        let rest_of_line = daemon.said("simulating AWS at http://").await;
        let sandbox_address = rest_of_line.split('/').next().unwrap().to_owned();
        let service_address = if runs_service { Some(daemon.said("serving gRPC on ").await) } else { None };
        Self { daemon, sandbox_address, service_address }
    }

    fn with_actual_addresses(&self, text: &str) -> String {
        // Two calls of `replace` would not do: a free port such as 50801 begins with the sandbox's default port.
        let parts: Vec<String> =
            text.split(DEFAULT_SERVICE).map(|part| part.replace(DEFAULT_SANDBOX, &self.sandbox_address)).collect();
        parts.join(self.service_address.as_deref().unwrap_or(FREE_PORT))
    }
}

#[tokio::test]
async fn the_guide_to_trying_trowel_shows_what_its_commands_print() {
    run_examples_of("docs/guides/trying.md").await;
}

#[tokio::test]
async fn the_sandbox_page_shows_what_its_commands_print() {
    run_examples_of("docs/reference/sandbox.md").await;
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut pages = files_under(&repository().join("docs"));
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.push(repository().join("README.md"));
    pages.push(repository().join("CHANGELOG.md"));

    let mut broken = Vec::new();
    for page in &pages {
        for link in relative_links(page) {
            if !leads_somewhere(page, &link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

/// Starts the page's first command as a server, and runs the others in a shell, in order.
async fn run_examples_of(page: &str) {
    let examples = examples_in(&fs::read_to_string(repository().join(page)).unwrap());
    assert!(examples.len() > 1, "{page} has no commands to run");
    let server = Server::start(&examples[0].command).await;
    assert_shown_output(&examples[0], &server.daemon.log());

    let folder = tempfile::tempdir().unwrap();
    for file in files_under(&repository().join("examples")) {
        let copy = folder.path().join(file.strip_prefix(repository()).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, server.with_actual_addresses(&fs::read_to_string(&file).unwrap())).unwrap();
    }

    let program_folder = Path::new(env!("CARGO_BIN_EXE_trowel")).parent().unwrap();
    let search_path = format!("{}:{}", program_folder.display(), std::env::var("PATH").unwrap());
    let mut last_exit_code = 0;
    for example in &examples[1..] {
        // Each command gets a new shell, so `$?` has to be set to what the previous one returned.
        let script = format!("(exit {last_exit_code}); {}", server.with_actual_addresses(&example.command));
        let mut shell = program("/bin/sh");
        shell.args(["-c", script.as_str()]).current_dir(folder.path());
        shell.env("PATH", &search_path).env("TROWEL_SANDBOX_LISTEN", &server.sandbox_address);
        let ran = run(&mut shell, "").await;
        assert_shown_output(example, &format!("{}{}", ran.stdout, ran.stderr));
        last_exit_code = ran.code.unwrap();
    }
}

fn examples_in(markdown: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    let mut in_console_block = false;
    for line in markdown.lines() {
        if line.starts_with("```") {
            in_console_block = line == "```console";
            continue;
        }
        if !in_console_block || line.is_empty() {
            continue;
        }
        match line.strip_prefix("$ ") {
            Some(command) => examples.push(Example { command: command.to_owned(), output: Vec::new() }),
            None => examples.last_mut().unwrap().output.push(line.to_owned()),
        }
    }
    examples
}

fn assert_shown_output(example: &Example, printed: &str) {
    let printed_lines: Vec<String> = printed.lines().map(without_ids_and_times).collect();
    for shown in &example.output {
        let expected = without_ids_and_times(shown);
        let found = match expected.strip_suffix('…') {
            Some(beginning) => printed_lines.iter().any(|line| line.starts_with(beginning)),
            None => printed_lines.contains(&expected),
        };
        assert!(found, "the manual shows\n{shown}\nbut `{}` printed\n{printed}", example.command);
    }
}

/// Replaces what differs from run to run with placeholders, and drops the padding between columns.
fn without_ids_and_times(line: &str) -> String {
    let words: Vec<&str> = line.split_whitespace().collect();
    let mut result = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let next_word = words.get(index + 1).copied().unwrap_or_default();
        let is_duration = next_word == "s:" || next_word == "s,";
        if is_duration || word.parse::<jiff::Timestamp>().is_ok() {
            result.push("TIME".to_owned());
        } else {
            result.push(without_ids(word));
        }
    }
    result.join(" ")
}

/// Four or more hexadecimal digits count as an ID. That covers UUIDs, AWS's IDs, pool hashes and ports.
fn without_ids(word: &str) -> String {
    let mut parts = Vec::new();
    for part in word.split(['-', ':', '/']) {
        if part.len() >= 4 && part.chars().all(|character| character.is_ascii_hexdigit()) {
            parts.push("ID");
        } else {
            parts.push(part);
        }
    }
    parts.join("-")
}

fn relative_links(page: &Path) -> Vec<String> {
    let mut links = Vec::new();
    for line in lines_outside_code_blocks(page) {
        for rest in line.split("](").skip(1) {
            let target = rest.split(')').next().unwrap();
            if !target.contains("://") && !target.starts_with("mailto:") {
                links.push(target.to_owned());
            }
        }
    }
    links
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
    if !target.exists() {
        return false;
    }
    anchor.is_empty() || anchors(&target).iter().any(|candidate| candidate == anchor)
}

/// GitHub makes an anchor of each heading: in lower case, with hyphens for spaces, and without punctuation.
fn anchors(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in lines_outside_code_blocks(page) {
        if line.starts_with('#') {
            let mut anchor = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            anchor.retain(|character| character.is_alphanumeric() || character == '-' || character == '_');
            anchors.push(anchor);
        }
    }
    anchors
}

fn lines_outside_code_blocks(page: &Path) -> Vec<String> {
    let markdown = fs::read_to_string(page).unwrap();
    let mut lines = Vec::new();
    let mut in_code_block = false;
    for line in markdown.lines() {
        if line.trim_start().starts_with("```") {
            in_code_block = !in_code_block;
        } else if !in_code_block {
            lines.push(line.to_owned());
        }
    }
    lines
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files
}
