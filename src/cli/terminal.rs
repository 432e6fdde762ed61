//! Printing lines for a person, some of which quote untrusted text.

use std::io::Write;

use console::{Style, style};
use trowel_api::text::printable;

const MAX_TEXT: usize = 3000;

/// Prints a line. A reader that has gone, such as `head`, must not stop work in the cloud.
pub fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// One line about one cluster.
pub fn cluster_line(sign: &str, look: Style, cluster: &str, text: &str) {
    say(format_args!("  {} {}  {}", look.apply_to(sign), style(cluster).bold(), safe(text)));
}

/// On standard error, so that it leaves JSON output whole.
pub fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "{} {}", style("warning:").for_stderr().yellow(), safe(text));
}

/// Makes text from a manifest or a cloud safe to print, and limits its length.
pub fn safe(text: &str) -> String {
    printable(text, MAX_TEXT)
}
