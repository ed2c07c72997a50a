//! How nodes depend on each other, and what makes a graph invalid. Nodes are known here by their position.

use std::collections::HashMap;

use crate::{Node, NodeKind, WorkflowError, template::Reference};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Graph {
    positions: HashMap<String, usize>,
    /// What must be done before each node is ready. An approval also needs its target's other dependencies.
    pub needs: Vec<Vec<usize>>,
    pub dependents: Vec<Vec<usize>>,
    /// Each node's place in an order that puts dependencies first.
    pub ranks: Vec<usize>,
    /// Whether anything reads the node's exact result.
    pub is_read: Vec<bool>,
}

/// For each node, which of a few chosen nodes come before it.
struct Ancestry {
    columns: HashMap<usize, usize>,
    rows: Vec<Vec<u64>>,
}

impl Ancestry {
    fn new(needs: &[Vec<usize>], order: &[usize], chosen: impl Iterator<Item = usize>) -> Self {
        let mut columns = HashMap::new();
        for node in chosen {
            let next = columns.len();
            columns.entry(node).or_insert(next);
        }
        let mut rows = vec![Vec::new(); needs.len()];
        for &node in order {
            let mut row = vec![0_u64; columns.len().div_ceil(64)];
            for need in &needs[node] {
                row.iter_mut().zip(&rows[*need]).for_each(|(bits, inherited)| *bits |= inherited);
                columns.get(need).inspect(|&&column| row[column / 64] |= 1 << (column % 64));
            }
            rows[node] = row;
        }
        Self { columns, rows }
    }

    fn precedes(&self, earlier: usize, later: usize) -> bool {
        self.columns.get(&earlier).is_some_and(|column| self.rows[later][column / 64] & (1 << (column % 64)) != 0)
    }
}

impl Graph {
    pub(crate) fn new(nodes: &[Node], with_data: bool) -> Result<Self, WorkflowError> {
        let mut positions = HashMap::with_capacity(nodes.len());
        for (position, node) in nodes.iter().enumerate() {
            if positions.insert(node.id.clone(), position).is_some() {
                return Err(WorkflowError::DuplicateId(node.id.clone()));
            }
        }
        let needs = nodes.iter().map(|node| dependencies(node, nodes, &positions)).collect::<Result<Vec<_>, _>>()?;
        let mut graph =
            Self { positions, needs, dependents: Vec::new(), ranks: Vec::new(), is_read: vec![false; nodes.len()] };
        let order = graph.sort(nodes)?;
        let asked_about = nodes.iter().flat_map(|node| {
            let linked = match &node.kind {
                NodeKind::Approval { .. } => Some(node.id.as_str()),
                NodeKind::Condition { source, .. } => Some(source.as_str()),
                _ => None,
            };
            node.kind.templates().flat_map(|it| it.references()).filter_map(Reference::node).chain(linked)
        });
        let ancestry = Ancestry::new(&graph.needs, &order, asked_about.filter_map(|id| graph.position(id)));
        for position in 0..nodes.len() {
            graph.check_link(nodes, position, &ancestry, with_data)?;
            graph.check_references(nodes, position, &ancestry)?;
        }
        for (position, node) in nodes.iter().enumerate() {
            if let NodeKind::Approval { target } = &node.kind {
                let others = graph.position(target).map(|target| graph.needs[target].clone()).unwrap_or_default();
                let needs = &mut graph.needs[position];
                needs.extend(others.into_iter().filter(|other| *other != position));
                needs.sort_unstable();
                needs.dedup();
            }
        }
        graph.sort(nodes)?;
        Ok(graph)
    }

    pub(crate) fn position(&self, id: &str) -> Option<usize> {
        self.positions.get(id).copied()
    }

    /// Sets `dependents` and `ranks`, and returns the nodes in order of rank.
    fn sort(&mut self, nodes: &[Node]) -> Result<Vec<usize>, WorkflowError> {
        self.dependents = vec![Vec::new(); nodes.len()];
        for (node, needs) in self.needs.iter().enumerate() {
            needs.iter().for_each(|need| self.dependents[*need].push(node));
        }
        let mut unmet: Vec<_> = self.needs.iter().map(Vec::len).collect();
        let mut order: Vec<_> = (0..nodes.len()).filter(|node| unmet[*node] == 0).collect();
        self.ranks = vec![0; nodes.len()];
        let mut rank = 0;
        while let Some(&node) = order.get(rank) {
            self.ranks[node] = rank;
            rank += 1;
            for &dependent in &self.dependents[node] {
                unmet[dependent] -= 1;
                order.extend((unmet[dependent] == 0).then_some(dependent));
            }
        }
        let Some(stuck) = unmet.iter().position(|unmet| *unmet > 0) else { return Ok(order) };
        // A stuck node may only be waiting on a cycle. Walking back through stuck nodes ends up on it.
        let back = |node: usize, _| self.needs[node].iter().copied().find(|need| unmet[*need] > 0).unwrap_or(node);
        Err(WorkflowError::Cycle(nodes[(0..nodes.len()).fold(stuck, back)].id.clone()))
    }

    fn check_link(
        &mut self,
        nodes: &[Node],
        position: usize,
        ancestry: &Ancestry,
        with_data: bool,
    ) -> Result<(), WorkflowError> {
        use WorkflowError::*;
        let id = || nodes[position].id.clone();
        let is_operation = |node: &usize| matches!(nodes[*node].kind, NodeKind::Operation(_));
        match &nodes[position].kind {
            NodeKind::Approval { target } => {
                let target = self.position(target).filter(is_operation).ok_or_else(|| ApprovalTargetMissing(id()))?;
                if !ancestry.precedes(position, target) {
                    return Err(ApprovalMustPrecede(id()));
                }
                if let Some(late) = self.needs[target].iter().find(|other| ancestry.precedes(position, **other)) {
                    return Err(DependencyAfterApproval(id(), nodes[*late].id.clone()));
                }
            }
            NodeKind::Compensation { target, .. } => {
                let target = self.position(target).ok_or_else(|| CompensationTargetMissing(id()))?;
                Some(target).filter(is_operation).ok_or_else(|| CompensationTargetNotOperation(id()))?;
            }
            NodeKind::Condition { source, .. } => {
                let source = self.position(source).ok_or_else(|| ConditionSourceMissing(id()))?;
                let is_answer = matches!(nodes[source].kind, NodeKind::HumanInput { .. });
                if !(is_operation(&source) || is_answer && with_data) {
                    return Err(ConditionSourceNotOperation(id()));
                }
                if !ancestry.precedes(source, position) {
                    return Err(ConditionSourceMustPrecede(id()));
                }
                self.is_read[source] = true;
            }
            NodeKind::Loop(repeat) => self.is_read[position] |= repeat.until.is_some(),
            _ => {}
        }
        Ok(())
    }

    fn check_references(&mut self, nodes: &[Node], position: usize, ancestry: &Ancestry) -> Result<(), WorkflowError> {
        let node = &nodes[position];
        let invalid = |why: String| Err(WorkflowError::ReferenceInvalid { node: node.id.clone(), why });
        let target = if let NodeKind::Compensation { target, .. } = &node.kind { self.position(target) } else { None };
        // A compensation runs whenever its target has, so only what came before the target is sure to be there.
        let is_visible =
            |source: usize| target == Some(source) || ancestry.precedes(source, target.unwrap_or(position));
        for template in node.kind.templates() {
            let has_item = matches!(&node.kind, NodeKind::ForEach { items, .. } if !std::ptr::eq(items, template));
            for reference in template.references() {
                if matches!(reference, Reference::Item(_)) && !has_item {
                    return invalid("item is known only in the body of a for_each".into());
                }
                let Some(id) = reference.node() else { continue };
                let Some(source) = self.position(id).filter(|source| is_visible(*source)) else {
                    return Err(WorkflowError::ReferenceNotAncestor { node: node.id.clone(), source_node: id.into() });
                };
                match (reference, &nodes[source].kind) {
                    (_, NodeKind::HumanInput { .. } | NodeKind::Delegation { .. })
                    | (
                        Reference::Result { .. },
                        NodeKind::Operation(_) | NodeKind::Condition { .. } | NodeKind::Loop(_),
                    ) => {}
                    (_, kind) => {
                        return invalid(format!("{id} is of type {}, so there is no {reference}", kind.name()));
                    }
                }
                self.is_read[source] = true;
            }
        }
        Ok(())
    }
}

fn dependencies(node: &Node, nodes: &[Node], positions: &HashMap<String, usize>) -> Result<Vec<usize>, WorkflowError> {
    let is_compensation = |node: &Node| matches!(node.kind, NodeKind::Compensation { .. });
    let resolve = |id: &String| match positions.get(id) {
        _ if *id == node.id => Err(WorkflowError::SelfDependency(id.clone())),
        None => Err(WorkflowError::DependencyMissing(node.id.clone(), id.clone())),
        Some(need) if is_compensation(&nodes[*need]) && !is_compensation(node) => {
            Err(WorkflowError::DependsOnCompensation(node.id.clone(), id.clone()))
        }
        Some(need) => Ok(*need),
    };
    let mut needs = node.depends_on.iter().map(resolve).collect::<Result<Vec<_>, _>>()?;
    needs.sort_unstable();
    needs.dedup();
    Ok(needs)
}
