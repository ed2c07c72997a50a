//! How nodes depend on each other, and what makes a graph invalid.
//!
//! A node is identified here by its position, which is its place in the definition's list of nodes. Its rank is a
//! different number: its place once the nodes are sorted so that dependencies come first.

use std::collections::HashMap;

use crate::{
    Node, NodeKind, Template, WorkflowError,
    definition::SchemaVersion,
    scope::{self, provides_value},
    template::Reference,
};

/// The checked dependency graph of a workflow. Each vector has one element for each node, at that node's position.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Graph {
    positions_by_id: HashMap<String, usize>,
    /// The nodes that must be done before each node is ready. An approval also waits for its target's other
    /// dependencies.
    pub dependencies: Vec<Vec<usize>>,
    /// The nodes that wait for each node.
    pub dependents: Vec<Vec<usize>>,
    /// Each node's rank, which is higher than the ranks of all its dependencies.
    pub ranks: Vec<usize>,
    /// Whether anything reads each node's exact result, which must then be stored.
    pub is_result_read: Vec<bool>,
    /// Whether each node is the target of an approval node, which plans its request before the node is ready.
    pub is_approval_target: Vec<bool>,
}

impl Graph {
    /// Builds the graph of `nodes` and checks it.
    pub(crate) fn new(nodes: &[Node], version: SchemaVersion) -> Result<Self, WorkflowError> {
        let positions_by_id = map_ids_to_positions(nodes)?;
        let dependencies = nodes.iter().map(|node| resolve_dependencies(node, nodes, &positions_by_id));
        let mut graph = Self {
            dependencies: dependencies.collect::<Result<_, _>>()?,
            positions_by_id,
            dependents: Vec::new(),
            ranks: Vec::new(),
            is_result_read: vec![false; nodes.len()],
            is_approval_target: vec![false; nodes.len()],
        };
        let order = graph.sort_topologically(nodes)?;
        // The checks ask only what comes after an approval, or after a node whose result another node reads.
        let approvals = (0..nodes.len()).filter(|position| matches!(nodes[*position].kind, NodeKind::Approval { .. }));
        let queried = approvals.chain(nodes.iter().flat_map(ids_of_nodes_read_by).filter_map(|id| graph.position(id)));
        let ancestry = Ancestry::new(&graph.dependencies, &order, queried);
        for position in 0..nodes.len() {
            graph.check_target_or_source(nodes, position, &ancestry, version)?;
            graph.check_references(nodes, position, &ancestry, version)?;
        }

        graph.mark_results_read(nodes);
        graph.add_dependencies_of_approvals(nodes);
        // The checks saw only the dependencies that the author wrote. Those just added change `dependents` and `ranks`,
        // and can close a cycle, so the graph is sorted again.
        graph.sort_topologically(nodes)?;
        Ok(graph)
    }

    pub(crate) fn position(&self, id: &str) -> Option<usize> {
        self.positions_by_id.get(id).copied()
    }

    /// Returns every node, each after its dependencies.
    pub(crate) fn topological_order(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.ranks.len()).collect();
        order.sort_unstable_by_key(|node| self.ranks[*node]);
        order
    }

    /// Marks each node whose exact results a reference or a predicate reads.
    fn mark_results_read(&mut self, nodes: &[Node]) {
        for node in nodes {
            let expressions = node.kind.templates().flat_map(Template::expressions);
            let referenced = expressions.filter(|expression| expression.reads_results()).map(|expression| {
                match (&expression.reference, &node.kind) {
                    (Reference::Target(_), NodeKind::Compensation { target, .. }) => target,
                    // A reference that names no node is to an earlier step of its own.
                    (reference, _) => reference.node().unwrap_or(&node.id),
                }
            });
            let tested = match &node.kind {
                NodeKind::Condition { source, .. } => Some(source.as_str()),
                NodeKind::Loop(bounded_loop) if bounded_loop.until.is_some() => Some(node.id.as_str()),
                _ => None,
            };
            for id in referenced.chain(tested) {
                if let Some(source) = self.position(id) {
                    self.is_result_read[source] = true;
                }
            }
        }
    }

    /// Makes each approval node wait for its target's other dependencies, because the target's request is executed as
    /// soon as it is approved.
    fn add_dependencies_of_approvals(&mut self, nodes: &[Node]) {
        for (approval, node) in nodes.iter().enumerate() {
            if let NodeKind::Approval { target } = &node.kind
                && let Some(target) = self.position(target)
            {
                self.is_approval_target[target] = true;
                let inherited = self.dependencies[target].clone();
                let dependencies = &mut self.dependencies[approval];
                dependencies.extend(inherited.into_iter().filter(|dependency| *dependency != approval));
                dependencies.sort_unstable();
                dependencies.dedup();
            }
        }
    }

    /// Sets `dependents` and `ranks`, and returns the nodes in order of rank. Fails if the graph has a cycle.
    fn sort_topologically(&mut self, nodes: &[Node]) -> Result<Vec<usize>, WorkflowError> {
        self.dependents = vec![Vec::new(); nodes.len()];
        for (node, dependencies) in self.dependencies.iter().enumerate() {
            for &dependency in dependencies {
                self.dependents[dependency].push(node);
            }
        }

        let mut unmet_counts: Vec<_> = self.dependencies.iter().map(Vec::len).collect();
        let mut order: Vec<_> = (0..nodes.len()).filter(|node| unmet_counts[*node] == 0).collect();
        self.ranks = vec![0; nodes.len()];
        let mut rank = 0;
        while let Some(&node) = order.get(rank) {
            self.ranks[node] = rank;
            rank += 1;
            for &dependent in &self.dependents[node] {
                unmet_counts[dependent] -= 1;
                if unmet_counts[dependent] == 0 {
                    order.push(dependent);
                }
            }
        }

        match self.find_node_on_cycle(&unmet_counts) {
            Some(node) => Err(WorkflowError::Cycle(nodes[node].id.clone())),
            None => Ok(order),
        }
    }

    /// Returns a node that is on a cycle, given how many dependencies of each node sorting could not meet.
    fn find_node_on_cycle(&self, unmet_counts: &[usize]) -> Option<usize> {
        let is_stuck = |node: &usize| unmet_counts[*node] > 0;
        let mut node = (0..unmet_counts.len()).find(is_stuck)?;
        // A stuck node is either on a cycle or depends on one. In both cases, following stuck dependencies for as many
        // moves as there are nodes ends on a cycle.
        for _ in 0..unmet_counts.len() {
            node = self.dependencies[node].iter().copied().find(is_stuck).unwrap_or(node);
        }
        Some(node)
    }

    /// Checks the target of an approval or a compensation, or the source of a condition. Other nodes have neither.
    fn check_target_or_source(
        &self,
        nodes: &[Node],
        position: usize,
        ancestry: &Ancestry,
        version: SchemaVersion,
    ) -> Result<(), WorkflowError> {
        let id = || nodes[position].id.clone();
        let is_operation = |node: usize| matches!(nodes[node].kind, NodeKind::Operation(_));
        match &nodes[position].kind {
            NodeKind::Approval { target } => {
                let target = self.position(target).filter(|target| is_operation(*target));
                let target = target.ok_or_else(|| WorkflowError::ApprovalTargetMissing(id()))?;
                if !ancestry.precedes(position, target) {
                    return Err(WorkflowError::ApprovalMustPrecede(id()));
                }
                let follows_approval = |dependency: &&usize| ancestry.precedes(position, **dependency);
                if let Some(&between) = self.dependencies[target].iter().find(follows_approval) {
                    return Err(WorkflowError::DependencyAfterApproval(id(), nodes[between].id.clone()));
                }
            }
            NodeKind::Compensation { target, .. } => {
                let target = self.position(target).ok_or_else(|| WorkflowError::CompensationTargetMissing(id()))?;
                let is_fan_out =
                    version >= SchemaVersion::Batch && matches!(nodes[target].kind, NodeKind::ForEach { .. });
                if !is_operation(target) && !is_fan_out {
                    return Err(WorkflowError::CompensationTargetNotOperation(id()));
                }
            }
            NodeKind::Condition { source, .. } => {
                let source = self.position(source).ok_or_else(|| WorkflowError::ConditionSourceMissing(id()))?;
                let is_usable_answer =
                    version > SchemaVersion::First && matches!(nodes[source].kind, NodeKind::HumanInput { .. });
                if !is_operation(source) && !is_usable_answer {
                    return Err(WorkflowError::ConditionSourceNotOperation(id()));
                }
                if !ancestry.precedes(source, position) {
                    return Err(WorkflowError::ConditionSourceMustPrecede(id()));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Checks that each of a node's references is sure to have a value.
    fn check_references(
        &self,
        nodes: &[Node],
        position: usize,
        ancestry: &Ancestry,
        version: SchemaVersion,
    ) -> Result<(), WorkflowError> {
        let node = &nodes[position];
        // A compensation may run whenever its target has, so it sees only the target and what came before the target.
        let compensated = match &node.kind {
            NodeKind::Compensation { target, .. } => self.position(target),
            _ => None,
        };
        let is_visible = |source: usize| match compensated {
            Some(target) => source == target || ancestry.precedes(source, target),
            None => ancestry.precedes(source, position),
        };

        let invalid = |reference: &Reference, why: String| match version {
            SchemaVersion::Batch => {
                WorkflowError::ExpressionInvalid { node: node.id.clone(), written: reference.to_string(), why }
            }
            _ => WorkflowError::invalid_reference(&node.id, why),
        };

        let target_kind = compensated.map(|target| &nodes[target].kind);
        if let Some((reference, why)) = scope::find_reference_out_of_scope(&node.kind, target_kind) {
            return Err(invalid(reference, why.into()));
        }
        for reference in node.kind.templates().flat_map(Template::references) {
            let Some(id) = reference.node() else { continue };
            let Some(source) = self.position(id).filter(|source| is_visible(*source)) else {
                return Err(WorkflowError::ReferenceNotAncestor { node: node.id.clone(), source_node: id.into() });
            };
            let source_kind = &nodes[source].kind;
            if !provides_value(source_kind, reference) {
                let why = format!("{id} is of type {}, so there is no {reference}", source_kind.name());
                return Err(invalid(reference, why));
            }
        }
        Ok(())
    }
}

/// Answers whether one node is an ancestor of another.
///
/// Only the nodes that will be asked about get a bit, as a full table for 10,000 nodes would be large.
struct Ancestry {
    /// The bit that stands for each node that may be asked about, by that node's position.
    bits_by_position: HashMap<usize, usize>,
    /// For each node, the set of its ancestors as bits.
    ancestor_sets: Vec<Vec<u64>>,
}

impl Ancestry {
    /// `order` must put dependencies first. Only the nodes in `queried` can later be found to precede another.
    fn new(dependencies: &[Vec<usize>], order: &[usize], queried: impl Iterator<Item = usize>) -> Self {
        let mut bits_by_position = HashMap::new();
        for node in queried {
            let next_bit = bits_by_position.len();
            bits_by_position.entry(node).or_insert(next_bit);
        }

        let mut ancestor_sets = vec![Vec::new(); dependencies.len()];
        for &node in order {
            let mut ancestors = vec![0_u64; bits_by_position.len().div_ceil(64)];
            for dependency in &dependencies[node] {
                for (word, inherited) in ancestors.iter_mut().zip(&ancestor_sets[*dependency]) {
                    *word |= inherited;
                }
                if let Some(bit) = bits_by_position.get(dependency) {
                    ancestors[bit / 64] |= 1 << (bit % 64);
                }
            }
            ancestor_sets[node] = ancestors;
        }
        Self { bits_by_position, ancestor_sets }
    }

    /// Tells whether `later` depends on `earlier`, directly or through other nodes.
    fn precedes(&self, earlier: usize, later: usize) -> bool {
        let Some(bit) = self.bits_by_position.get(&earlier) else { return false };
        self.ancestor_sets[later][bit / 64] & (1 << (bit % 64)) != 0
    }
}

/// Maps each node's id to its position. Fails if two nodes have the same id.
fn map_ids_to_positions(nodes: &[Node]) -> Result<HashMap<String, usize>, WorkflowError> {
    let mut positions = HashMap::with_capacity(nodes.len());
    for (position, node) in nodes.iter().enumerate() {
        if positions.insert(node.id.clone(), position).is_some() {
            return Err(WorkflowError::DuplicateId(node.id.clone()));
        }
    }
    Ok(positions)
}

/// Returns the positions of the nodes that `node` depends on, sorted and each once.
fn resolve_dependencies(
    node: &Node,
    nodes: &[Node],
    positions_by_id: &HashMap<String, usize>,
) -> Result<Vec<usize>, WorkflowError> {
    let mut dependencies = Vec::with_capacity(node.depends_on.len());
    for id in &node.depends_on {
        if *id == node.id {
            return Err(WorkflowError::SelfDependency(id.clone()));
        }
        let Some(&dependency) = positions_by_id.get(id) else {
            return Err(WorkflowError::DependencyMissing(node.id.clone(), id.clone()));
        };
        if nodes[dependency].is_compensation() && !node.is_compensation() {
            return Err(WorkflowError::DependsOnCompensation(node.id.clone(), id.clone()));
        }
        dependencies.push(dependency);
    }
    dependencies.sort_unstable();
    dependencies.dedup();
    Ok(dependencies)
}

/// Returns the ids of the nodes whose result or answer `node` reads, through a reference or as a condition's source.
pub(crate) fn ids_of_nodes_read_by(node: &Node) -> impl Iterator<Item = &str> {
    let referenced = node.kind.templates().flat_map(Template::references).filter_map(Reference::node);
    let tested = match &node.kind {
        NodeKind::Condition { source, .. } => Some(source.as_str()),
        _ => None,
    };
    referenced.chain(tested)
}
