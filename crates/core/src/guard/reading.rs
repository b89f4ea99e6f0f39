//! The shell commands that only read, and so run without a contract.

use std::sync::LazyLock;

use regex::Regex;

use crate::pattern;

/// No argument makes one of these write.
const HARMLESS: &str = "basename cat cd cmp cut df diff dirname du echo egrep false fgrep grep head id jq ls \
    md5sum nl pwd readlink realpath sha256sum sleep stat tail tr true uname wc which whoami \
    Get-ChildItem Get-Content Get-Location Select-String Test-Path";
const GIT_QUERIES: &str = "blame cat-file describe diff grep log ls-files ls-tree merge-base rev-list rev-parse shortlog show status";

// Options that write or run something. Long ones may be abbreviated, and short ones bundled.
static FIND_ACTS: LazyLock<Regex> = pattern!(r"^-(?:delete|exec|ok|fprint|fls)");
static GIT_ACTS: LazyLock<Regex> = pattern!(r"^(?:--(?:ou|op|ext-)|-[a-zA-Z]*O)");
static RG_ACTS: LazyLock<Regex> = pattern!(r"^--(?:pre(?:$|=)|hostname-bin)");
static SORT_ACTS: LazyLock<Regex> = pattern!(r"^(?:--(?:o|co)|-[a-zA-Z]*o)");
static TREE_ACTS: LazyLock<Regex> = pattern!(r"^-[a-zA-Z]*[oR]");
static SED_PRINTS: LazyLock<Regex> = pattern!(r"^(?:(?:\d+|\$)(?:,(?:\+?\d+|\$))?p;?\s*)+$");

pub(super) fn only_reads(words: &[Option<String>]) -> bool {
    let [Some(program), arguments @ ..] = words else { return false };
    if HARMLESS.split(' ').any(|harmless| harmless == program) {
        return true;
    }
    let Some(arguments) = arguments.iter().map(Option::as_deref).collect::<Option<Vec<_>>>() else {
        return false;
    };
    match (program.as_str(), &arguments[..]) {
        ("git", arguments) => git_only_reads(arguments),
        ("find", arguments) => avoids(arguments, &FIND_ACTS),
        ("rg", arguments) => avoids(arguments, &RG_ACTS),
        ("sort", arguments) => avoids(arguments, &SORT_ACTS),
        ("tree", arguments) => avoids(arguments, &TREE_ACTS),
        // A second file would be its output.
        ("uniq", options) => options.iter().all(|option| ["-c", "-d", "-i", "-u"].contains(option)),
        ("sed", ["-n", script, files @ ..]) => {
            SED_PRINTS.is_match(script) && !files.iter().any(|file| file.starts_with('-'))
        }
        _ => false,
    }
}

fn avoids(arguments: &[&str], acts: &Regex) -> bool {
    !arguments.iter().any(|argument| acts.is_match(argument))
}

fn git_only_reads(mut arguments: &[&str]) -> bool {
    while let ["--no-pager", rest @ ..] | ["-C", _, rest @ ..] = arguments {
        arguments = rest;
    }
    match arguments {
        ["branch", options @ ..] => options
            .iter()
            .all(|option| ["-a", "-r", "-v", "-vv", "--list", "--show-current"].contains(option)),
        ["remote"] | ["remote", "-v"] | ["stash", "list"] | ["tag"] => true,
        [query, rest @ ..] => GIT_QUERIES.split(' ').any(|known| known == *query) && avoids(rest, &GIT_ACTS),
        [] => false,
    }
}
