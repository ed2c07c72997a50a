//! Reads a window's elements from AT-SPI.
//!
//! It asks for roles, names, states and places, and never for the text or value of a field. Replies are taken as plain
//! numbers, so that a role or state newer than this code does not hide an element.

use std::{env, time::Duration};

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

use super::windows::Front;
use crate::computer::elements::{Area, Element, Scene, label};

const ACCESSIBLE: &str = "org.a11y.atspi.Accessible";
const APPLICATION: &str = "org.a11y.atspi.Application";
const SCREEN_COORDINATES: u32 = 0;
const LABELLED_BY: u32 = 2;

const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
const TIME_TO_WALK: Duration = Duration::from_secs(4);
const MOST_NODES: usize = 10_000;
const MOST_CHILDREN: i32 = 2_000;
const NODES_AT_ONCE: usize = 16;
/// How far a toolkit's idea of its window may be from the display's, because of borders and shadows.
const SLACK: u32 = 100;

/// A program's name on the bus, and an object of it.
type Node = (String, OwnedObjectPath);

pub(super) struct Bus(Connection);

#[derive(Clone, Copy)]
struct States(u64);

#[derive(Default)]
struct Seen {
    element: Option<Element>,
    is_focused_password: bool,
    children: Vec<Node>,
    incomplete: bool,
}

impl Bus {
    /// Tries the bus that the display `announced`, then the one that the session knows of.
    pub(super) async fn connect(announced: Option<String>) -> Option<Self> {
        if let Some(bus) = Self::at(announced).await {
            return Some(bus);
        }
        let session = Self::at(env::var("DBUS_SESSION_BUS_ADDRESS").ok()).await?;
        let launcher = node("org.a11y.Bus", "/org/a11y/bus")?;
        Self::at(session.ask(&launcher, "org.a11y.Bus", "GetAddress", &()).await).await
    }

    async fn at(address: Option<String>) -> Option<Self> {
        // Other kinds of address reach the network or start a program.
        let address = address.filter(|address| address.starts_with("unix:"))?;
        let builder = Builder::address(address.as_str()).ok()?;
        timeout(TIME_TO_ANSWER, Box::pin(builder.build())).await.ok()?.ok().map(Self)
    }

    /// `None` if the window has no tree that agrees with the screen.
    pub(super) async fn read(&self, front: &Front) -> Option<Scene> {
        let mut level = self.children(&self.frame_of(front).await?).await?;
        let mut elements = Vec::new();
        let mut secure = false;
        let mut truncated = false;
        let mut room = MOST_NODES.saturating_sub(level.len());
        let deadline = Instant::now() + TIME_TO_WALK;
        while !level.is_empty() {
            let mut visits = stream::iter(std::mem::take(&mut level)).map(|it| self.visit(it)).buffered(NODES_AT_ONCE);
            while let Some(seen) = visits.next().await {
                let seen = seen.unwrap_or(Seen { incomplete: true, ..Seen::default() });
                elements.extend(seen.element);
                secure |= seen.is_focused_password;
                truncated |= seen.incomplete || seen.children.len() > room;
                let taken = seen.children.len().min(room);
                level.extend(seen.children.into_iter().take(taken));
                room -= taken;
                if Instant::now() > deadline {
                    (truncated, level) = (true, Vec::new());
                    break;
                }
            }
        }
        elements.sort_by_key(|element: &Element| (element.area.y, element.area.x));
        elements.dedup();
        // A toolkit whose accessibility is off may still offer an empty frame.
        let elements = Some(elements).filter(|elements| !elements.is_empty());
        let secure_input = (secure || !truncated).then_some(secure);
        Some(Scene { secure_input, elements, truncated, ..Scene::default() })
    }

    async fn frame_of(&self, front: &Front) -> Option<Node> {
        let programs = self.children(&node("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")?).await?;
        let daemon = node("org.freedesktop.DBus", "/org/freedesktop/DBus")?;
        let pids =
            programs.iter().map(|it| self.ask(&daemon, "org.freedesktop.DBus", "GetConnectionUnixProcessID", &it.0));
        let pids: Vec<Option<u32>> = join_all(pids).await;
        // A program in a container reports a process id that means nothing here, so it is known by its title.
        let is_known = front.pid.is_some() && pids.contains(&front.pid);
        let owners = programs.iter().zip(pids).filter(|(_, pid)| !is_known || *pid == front.pid);
        let frames = join_all(owners.map(|(program, _)| self.frames(program))).await;
        let fits = frames.into_iter().flatten().flatten().map(async |frame| {
            let (states, area, name) = tokio::join!(self.states(&frame), self.area(&frame), self.name(&frame));
            let states = states?;
            let has_title = name.is_some() && name == front.title;
            let fits = states.has(State::Showing) && is_near(area?, front.area) && (is_known || has_title);
            fits.then_some(((has_title, states.has(State::Active)), frame))
        });
        join_all(fits).await.into_iter().flatten().max_by_key(|(rank, _)| *rank).map(|(_, frame)| frame)
    }

    async fn frames(&self, program: &Node) -> Option<Vec<Node>> {
        let about = |name| self.property::<String>(program, APPLICATION, name);
        let (toolkit, version, frames) = tokio::join!(about("ToolkitName"), about("Version"), self.children(program));
        // GTK 4 does not give places on the screen.
        let is_gtk_4 = toolkit.is_some_and(|it| it.eq_ignore_ascii_case("gtk")) && version?.starts_with("4.");
        frames.filter(|_| !is_gtk_4)
    }

    /// `None` if the program did not answer.
    async fn visit(&self, node: Node) -> Option<Seen> {
        let states = self.states(&node).await?;
        if !states.has(State::Showing) {
            return Some(Seen::default());
        }
        let (role, area, name, count) = tokio::join!(
            self.ask::<u32>(&node, ACCESSIBLE, "GetRole", &()),
            self.area(&node),
            self.name(&node),
            self.property::<i32>(&node, ACCESSIBLE, "ChildCount"),
        );
        let role = Role::try_from(role?).unwrap_or(Role::Unknown);
        let name = if name.is_none() && states.has(State::Focusable) { self.label_of(&node).await } else { name };
        let is_of_use = name.is_some() || states.has(State::Focusable);
        let area = area.filter(|area| is_of_use && area.width > 0 && area.height > 0);
        let children = match count? {
            // What is inside a password field is its content.
            _ if role == Role::PasswordText => Some(Vec::new()),
            ..=0 => Some(Vec::new()),
            1..=MOST_CHILDREN => self.children(&node).await,
            _ => None,
        };
        Some(Seen {
            element: area.map(|area| Element { role: role.name(), name, area, confidence: None }),
            is_focused_password: role == Role::PasswordText && states.has(State::Focused),
            incomplete: children.is_none(),
            children: children.unwrap_or_default(),
        })
    }

    async fn label_of(&self, node: &Node) -> Option<String> {
        let relations: Vec<(u32, Vec<Node>)> = self.ask(node, ACCESSIBLE, "GetRelationSet", &()).await?;
        self.name(relations.iter().find(|(relation, _)| *relation == LABELLED_BY)?.1.first()?).await
    }

    async fn name(&self, node: &Node) -> Option<String> {
        label(&self.property::<String>(node, ACCESSIBLE, "Name").await?)
    }

    async fn children(&self, node: &Node) -> Option<Vec<Node>> {
        let mut children: Vec<Node> = self.ask(node, ACCESSIBLE, "GetChildren", &()).await?;
        children.truncate(MOST_NODES);
        Some(children)
    }

    async fn states(&self, node: &Node) -> Option<States> {
        let words: Vec<u32> = self.ask(node, ACCESSIBLE, "GetState", &()).await?;
        Some(States(words.iter().take(2).rfold(0, |bits, word| bits << 32 | u64::from(*word))))
    }

    async fn area(&self, node: &Node) -> Option<Area> {
        let (x, y, width, height) =
            self.ask(node, "org.a11y.atspi.Component", "GetExtents", &SCREEN_COORDINATES).await?;
        Some(Area { x, y, width, height })
    }

    async fn property<T: TryFrom<OwnedValue>>(&self, node: &Node, interface: &str, name: &str) -> Option<T> {
        let value: OwnedValue = self.ask(node, "org.freedesktop.DBus.Properties", "Get", &(interface, name)).await?;
        T::try_from(value).ok()
    }

    async fn ask<T: DeserializeOwned + Type>(
        &self,
        (program, path): &Node,
        interface: &str,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Option<T> {
        let call = self.0.call_method(Some(program.as_str()), path.as_str(), Some(interface), method, arguments);
        timeout(TIME_TO_ANSWER, Box::pin(call)).await.ok()?.ok()?.body().deserialize().ok()
    }
}

impl States {
    fn has(self, state: State) -> bool {
        self.0 & state as u64 != 0
    }
}

fn node(program: &str, path: &str) -> Option<Node> {
    Some((program.into(), path.try_into().ok()?))
}

/// A tree that is scaled, or that belongs to another display, would aim clicks at the wrong place.
fn is_near(told: Area, real: Area) -> bool {
    let pairs = [(told.x, real.x), (told.y, real.y), (told.width, real.width), (told.height, real.height)];
    pairs.into_iter().all(|(told, real)| told.abs_diff(real) <= SLACK)
}
