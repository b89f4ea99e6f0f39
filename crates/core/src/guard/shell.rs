//! A shell script as the simple commands that it runs, if it does nothing else.

use tree_sitter::Node;

use super::syntax;

/// A longer script is neither parsed nor put to the human.
pub(super) const MAX_SCRIPT_BYTES: usize = 16 << 10;

/// A command's assignments, name and arguments, without their quotes. `None` is a word that holds a variable.
pub(super) type Words = Vec<Option<String>>;

/// `None` for a script that redirects into a file, substitutes a command, runs one in the background,
/// or has any syntax beyond lists, pipes and subshells.
pub(super) fn commands(script: &str) -> Option<Vec<Words>> {
    // The grammar takes these for spaces, and bash does not.
    let is_odd_space = |c: char| (c.is_control() || c.is_whitespace()) && !" \t\n".contains(c);
    let joins_words = script.match_indices("\\\n").any(|(at, _)| !script[..at].ends_with(' '));
    if script.len() > MAX_SCRIPT_BYTES
        || script.contains(is_odd_space)
        || joins_words
        || script.contains("\n\\")
    {
        return None;
    }
    let tree = syntax::parse(script, &tree_sitter_bash::LANGUAGE.into())?;
    let (mut commands, mut pending) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = pending.pop() {
        match node.kind() {
            "program" | "list" | "pipeline" | "subshell" | "negated_command" | "redirected_statement" => {
                pending.extend(children(node));
            }
            "&&" | "||" | ";" | "|" | "|&" | "(" | ")" | "!" | "comment" => {}
            "file_redirect" if writes_no_file(node, script) => {}
            "command" => commands.push(words(node, script)?),
            _ => return None,
        }
    }
    Some(commands)
}

/// For PowerShell, which has no parser here: one command in which no character has a meaning of its own.
pub(super) fn plain_command(script: &str) -> Option<Vec<Words>> {
    let is_plain = script.chars().all(|c| c.is_alphanumeric() || " _-./\\:=*".contains(c));
    is_plain.then(|| vec![script.split_whitespace().map(|word| Some(word.to_owned())).collect()])
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

fn writes_no_file(redirect: Node<'_>, script: &str) -> bool {
    let parts = children(redirect);
    let parts: Vec<_> = parts.iter().filter(|part| part.kind() != "file_descriptor").collect();
    // The grammar files any arguments after the target under the redirect.
    let [operator, target] = parts[..] else { return false };
    let Some(Some(target)) = word(*target, script) else { return false };
    match operator.kind() {
        "<" => !target.starts_with("/dev/") || target == "/dev/null",
        ">&" => target == "1" || target == "2",
        ">" | ">>" | "&>" => target == "/dev/null",
        _ => false,
    }
}

fn words(command: Node<'_>, script: &str) -> Option<Words> {
    let parts = children(command);
    // Where the grammar splits what bash reads as one word, neither half can be trusted.
    let is_spaced = parts.array_windows().all(|[left, right]| {
        let gap = &script[left.end_byte()..right.start_byte()];
        !gap.is_empty() && gap.replace("\\\n", "").chars().all(|c| c == ' ' || c == '\t')
    });
    let parts =
        parts.into_iter().filter(|part| part.kind() != "file_redirect" || !writes_no_file(*part, script));
    parts.map(|part| word(part, script).filter(|_| is_spaced)).collect()
}

/// The outer `None` is for a word that runs something, or that is not understood.
fn word(node: Node<'_>, script: &str) -> Option<Option<String>> {
    let text = &script[node.byte_range()];
    let joined = || children(node).into_iter().map(|part| word(part, script)).collect::<Option<Words>>();
    Some(match node.kind() {
        // Braces can expand to any words.
        "word" if text.contains('{') => None,
        "word" => Some(text.replace('\\', "")),
        "number" if node.child_count() == 0 => Some(text.to_owned()),
        "variable_name" | "=" | "$" => Some(text.to_owned()),
        "raw_string" => Some(text[1..text.len() - 1].to_owned()),
        "string_content" if !text.contains("\\\n") => Some(text.to_owned()),
        "\"" => Some(String::new()),
        "simple_expansion" => None,
        "expansion" if text[2..text.len() - 1].chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => None,
        "command_name" | "string" | "concatenation" | "variable_assignment" => {
            joined()?.into_iter().collect()
        }
        _ => return None,
    })
}
