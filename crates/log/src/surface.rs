//! The surface: the messages a request carries, in order, after every replacement.

use crate::{Cause, Placement, Seq};

/// Each node carries whatever its user needs to know about it.
#[derive(Clone, Debug)]
pub struct Surface<T> {
    nodes: Vec<(Seq, T)>,
}

/// What one message took the place of, and where it now stands.
#[derive(Debug)]
pub struct Replaced<T> {
    pub position: usize,
    pub hidden: Vec<(Seq, T)>,
}

impl<T> Default for Surface<T> {
    fn default() -> Self {
        Self { nodes: Vec::new() }
    }
}

impl<T> Surface<T> {
    pub fn nodes(&self) -> &[(Seq, T)] {
        &self.nodes
    }

    /// Places one message. An append hides nothing; a refused replacement changes nothing.
    pub fn place(&mut self, seq: Seq, placement: &Placement, node: T) -> Result<Replaced<T>, Cause> {
        let span = match *placement {
            Placement::Append => self.nodes.len()..self.nodes.len(),
            Placement::Replace { start, end, .. } => {
                // Seqs do not ascend once something was replaced, and most edits are near the end.
                let find = |nodes: &[(Seq, T)], wanted| nodes.iter().rposition(|(seq, _)| *seq == wanted);
                let span = find(&self.nodes, end)
                    .and_then(|last| Some(find(&self.nodes[..=last], start)?..last + 1));
                span.ok_or(Cause::NotOnSurface { start, end })?
            }
        };
        Ok(Replaced { position: span.start, hidden: self.nodes.splice(span, [(seq, node)]).collect() })
    }
}
