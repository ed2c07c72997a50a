//! Reads a window's elements from its accessibility tree, which programs publish over D-Bus through AT-SPI.
//!
//! This code asks for roles, names, states and positions, and never for the text or value of a field. Replies are taken
//! as plain numbers, so that a role or state newer than this code does not hide an element.

use std::{env, mem, time::Duration};

use atspi::{
    Role, State,
    zbus::{
        Connection,
        connection::Builder,
        zvariant::{DynamicType, OwnedObjectPath, OwnedValue, Type},
    },
};
use futures::{StreamExt, future::join_all, stream};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, timeout};

use super::windows::FrontWindow;
use crate::computer::elements::{Element, Rect, WindowSnapshot, to_label};

const ACCESSIBLE_INTERFACE: &str = "org.a11y.atspi.Accessible";
const APPLICATION_INTERFACE: &str = "org.a11y.atspi.Application";
/// AT-SPI's number for positions that are measured from the corner of the screen.
const SCREEN_COORDINATES: u32 = 0;
/// AT-SPI's number for the relation from a control to its label.
const LABELLED_BY_RELATION: u32 = 2;

/// How long a connection or a single call may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the walk through one window's tree may take.
const WALK_TIMEOUT: Duration = Duration::from_secs(4);
/// The most nodes that are visited in one window.
const MAX_NODES: usize = 10_000;
/// The children of a node that has more than this many are not visited.
const MAX_CHILDREN: i32 = 2_000;
const MAX_CONCURRENT_VISITS: usize = 16;
/// How many pixels a toolkit's idea of its window may differ from the display's, because of borders and shadows.
const POSITION_TOLERANCE: u32 = 100;

/// An object on the bus: the bus name of its program, and its path in that program.
type Node = (String, OwnedObjectPath);

/// A connection to the D-Bus bus on which programs publish their accessibility trees.
pub(super) struct AccessibilityBus(Connection);

/// The states of a node, such as showing or focused, one bit each.
#[derive(Clone, Copy)]
struct StateSet(u64);

/// What a visit to one node found.
#[derive(Default)]
struct VisitedNode {
    /// The node as an element, if it is visible and has a name or can take the focus.
    element: Option<Element>,
    is_focused_password: bool,
    children: Vec<Node>,
    /// Whether the node or its children could not be read.
    is_incomplete: bool,
}

/// How likely a frame is to be the window in front. Ranks compare field by field, and the greatest is the most likely.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FrameRank {
    has_same_title: bool,
    is_active: bool,
}

impl AccessibilityBus {
    /// Connects to the bus at the address that the display announced, or else to the one that the session bus names.
    pub(super) async fn connect(announced_address: Option<String>) -> Option<Self> {
        if let Some(bus) = Self::connect_to(announced_address).await {
            return Some(bus);
        }
        let session_bus = Self::connect_to(env::var("DBUS_SESSION_BUS_ADDRESS").ok()).await?;
        let launcher = new_node("org.a11y.Bus", "/org/a11y/bus")?;
        let address = session_bus.call(&launcher, "org.a11y.Bus", "GetAddress", &()).await;
        Self::connect_to(address).await
    }

    /// Connects to `address` if it is a Unix socket. Other kinds of address reach the network or start a program.
    async fn connect_to(address: Option<String>) -> Option<Self> {
        let address = address.filter(|address| address.starts_with("unix:"))?;
        let builder = Builder::address(address.as_str()).ok()?;
        let connection = timeout(CALL_TIMEOUT, Box::pin(builder.build())).await.ok()?.ok()?;
        Some(Self(connection))
    }

    /// Walks the tree of `window`, level by level. Returns `None` if it has no tree that agrees with the screen.
    pub(super) async fn read_window(&self, window: &FrontWindow) -> Option<WindowSnapshot> {
        let frame = self.find_frame(window).await?;
        let mut next_level = self.children(&frame).await?;
        let mut elements = Vec::new();
        let mut has_focused_password = false;
        let mut truncated = false;
        let mut nodes_left = MAX_NODES.saturating_sub(next_level.len());
        let deadline = Instant::now() + WALK_TIMEOUT;

        'walk: while !next_level.is_empty() {
            let level = mem::take(&mut next_level);
            let mut visits = stream::iter(level).map(|node| self.visit(node)).buffered(MAX_CONCURRENT_VISITS);
            while let Some(visited) = visits.next().await {
                let visited = visited.unwrap_or(VisitedNode { is_incomplete: true, ..VisitedNode::default() });
                elements.extend(visited.element);
                has_focused_password |= visited.is_focused_password;
                truncated |= visited.is_incomplete || visited.children.len() > nodes_left;

                let children_taken = visited.children.len().min(nodes_left);
                next_level.extend(visited.children.into_iter().take(children_taken));
                nodes_left -= children_taken;
                if Instant::now() > deadline {
                    truncated = true;
                    break 'walk;
                }
            }
        }

        // Elements are listed in reading order, which also brings together those that the tree has twice.
        elements.sort_by_key(|element: &Element| (element.rect.y, element.rect.x));
        elements.dedup();
        // A toolkit whose accessibility is off may still offer an empty frame.
        let elements = if elements.is_empty() { None } else { Some(elements) };
        // Only a complete walk shows that no password field has the focus.
        let secure_input = if truncated && !has_focused_password { None } else { Some(has_focused_password) };
        Some(WindowSnapshot { secure_input, elements, truncated, ..WindowSnapshot::default() })
    }

    /// Finds the frame of `window`. A frame is the root node of one window's tree.
    async fn find_frame(&self, window: &FrontWindow) -> Option<Node> {
        let registry = new_node("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")?;
        let programs = self.children(&registry).await?;
        let pids = join_all(programs.iter().map(|program| self.process_id(program))).await;

        // A program in a container reports a process id that means nothing here, so it is recognised by its title.
        let pid_is_known = window.pid.is_some() && pids.contains(&window.pid);
        let possible_owners = programs.iter().zip(pids).filter(|(_, pid)| !pid_is_known || *pid == window.pid);
        let frames_by_owner = join_all(possible_owners.map(|(program, _)| self.frames(program))).await;
        let frames: Vec<Node> = frames_by_owner.into_iter().flatten().flatten().collect();

        let ranks = join_all(frames.iter().map(|frame| self.rank_frame(frame, window, pid_is_known))).await;
        let ranked_frames = frames.into_iter().zip(ranks).filter(|(_, rank)| rank.is_some());
        let (best_frame, _) = ranked_frames.max_by_key(|(_, rank)| *rank)?;
        Some(best_frame)
    }

    /// Ranks `frame` as a match for `window`. Returns `None` if it cannot be that window.
    async fn rank_frame(&self, frame: &Node, window: &FrontWindow, pid_is_known: bool) -> Option<FrameRank> {
        let (states, rect, name) = tokio::join!(self.states(frame), self.rect(frame), self.name(frame));
        let states = states?;
        let has_same_title = name.is_some() && name == window.title;
        let is_in_place = states.contains(State::Showing) && is_near(rect?, window.rect);
        if is_in_place && (pid_is_known || has_same_title) {
            Some(FrameRank { has_same_title, is_active: states.contains(State::Active) })
        } else {
            None
        }
    }

    /// Asks the bus for the process id of the program that owns `node`.
    async fn process_id(&self, (bus_name, _): &Node) -> Option<u32> {
        let daemon = new_node("org.freedesktop.DBus", "/org/freedesktop/DBus")?;
        self.call(&daemon, "org.freedesktop.DBus", "GetConnectionUnixProcessID", bus_name).await
    }

    /// Returns the frames of `program`, unless it uses GTK 4, which does not give positions on the screen.
    async fn frames(&self, program: &Node) -> Option<Vec<Node>> {
        let (toolkit, version, frames) = tokio::join!(
            self.property::<String>(program, APPLICATION_INTERFACE, "ToolkitName"),
            self.property::<String>(program, APPLICATION_INTERFACE, "Version"),
            self.children(program),
        );
        let is_gtk = toolkit.is_some_and(|toolkit| toolkit.eq_ignore_ascii_case("gtk"));
        if is_gtk && version?.starts_with("4.") {
            return None;
        }
        frames
    }

    /// Reads one node and lists its children. Returns `None` if its program did not answer.
    async fn visit(&self, node: Node) -> Option<VisitedNode> {
        let states = self.states(&node).await?;
        if !states.contains(State::Showing) {
            return Some(VisitedNode::default());
        }
        let (role, rect, mut name, child_count) = tokio::join!(
            self.call::<u32>(&node, ACCESSIBLE_INTERFACE, "GetRole", &()),
            self.rect(&node),
            self.name(&node),
            self.property::<i32>(&node, ACCESSIBLE_INTERFACE, "ChildCount"),
        );
        let role = Role::try_from(role?).unwrap_or(Role::Unknown);
        let is_password = role == Role::PasswordText;
        let is_focusable = states.contains(State::Focusable);
        if name.is_none() && is_focusable {
            name = self.name_of_label(&node).await;
        }

        let child_count = child_count?;
        // The children of a password field would show its content.
        let children = if is_password || child_count <= 0 {
            Some(Vec::new())
        } else if child_count <= MAX_CHILDREN {
            self.children(&node).await
        } else {
            None
        };

        let element = match rect {
            Some(rect) if (name.is_some() || is_focusable) && rect.width > 0 && rect.height > 0 => {
                Some(Element { role: role.name(), name, rect, confidence: None })
            }
            _ => None,
        };
        Some(VisitedNode {
            element,
            is_focused_password: is_password && states.contains(State::Focused),
            is_incomplete: children.is_none(),
            children: children.unwrap_or_default(),
        })
    }

    /// Returns the name of the node that labels `node`.
    async fn name_of_label(&self, node: &Node) -> Option<String> {
        let relations: Vec<(u32, Vec<Node>)> = self.call(node, ACCESSIBLE_INTERFACE, "GetRelationSet", &()).await?;
        let (_, labels) = relations.iter().find(|(relation, _)| *relation == LABELLED_BY_RELATION)?;
        self.name(labels.first()?).await
    }

    async fn name(&self, node: &Node) -> Option<String> {
        to_label(&self.property::<String>(node, ACCESSIBLE_INTERFACE, "Name").await?)
    }

    async fn children(&self, node: &Node) -> Option<Vec<Node>> {
        let mut children: Vec<Node> = self.call(node, ACCESSIBLE_INTERFACE, "GetChildren", &()).await?;
        children.truncate(MAX_NODES);
        Some(children)
    }

    async fn states(&self, node: &Node) -> Option<StateSet> {
        // The bits come as two words, of which the low one is first.
        let words: Vec<u32> = self.call(node, ACCESSIBLE_INTERFACE, "GetState", &()).await?;
        Some(StateSet(words.iter().take(2).rfold(0, |bits, word| bits << 32 | u64::from(*word))))
    }

    /// Returns where `node` is on the screen, according to its program.
    async fn rect(&self, node: &Node) -> Option<Rect> {
        let (x, y, width, height) =
            self.call(node, "org.a11y.atspi.Component", "GetExtents", &SCREEN_COORDINATES).await?;
        Some(Rect { x, y, width, height })
    }

    /// Reads a D-Bus property of `node`.
    async fn property<T: TryFrom<OwnedValue>>(&self, node: &Node, interface: &str, name: &str) -> Option<T> {
        let value: OwnedValue = self.call(node, "org.freedesktop.DBus.Properties", "Get", &(interface, name)).await?;
        T::try_from(value).ok()
    }

    /// Calls a D-Bus method of a node. Returns `None` on any failure, or after [`CALL_TIMEOUT`].
    async fn call<T: DeserializeOwned + Type>(
        &self,
        (bus_name, path): &Node,
        interface: &str,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Option<T> {
        let call = self.0.call_method(Some(bus_name.as_str()), path.as_str(), Some(interface), method, arguments);
        let reply = timeout(CALL_TIMEOUT, Box::pin(call)).await.ok()?.ok()?;
        reply.body().deserialize().ok()
    }
}

impl StateSet {
    fn contains(self, state: State) -> bool {
        self.0 & state as u64 != 0
    }
}

/// Returns `None` if `path` is not a valid D-Bus object path.
fn new_node(bus_name: &str, path: &str) -> Option<Node> {
    Some((bus_name.into(), path.try_into().ok()?))
}

/// Whether the rectangle that a program reports agrees with the one that the display shows.
///
/// A tree that is scaled, or that belongs to another display, would aim clicks at the wrong place.
fn is_near(reported: Rect, actual: Rect) -> bool {
    let is_close = |reported: i32, actual: i32| reported.abs_diff(actual) <= POSITION_TOLERANCE;
    is_close(reported.x, actual.x)
        && is_close(reported.y, actual.y)
        && is_close(reported.width, actual.width)
        && is_close(reported.height, actual.height)
}
