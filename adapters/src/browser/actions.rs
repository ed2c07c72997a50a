//! Each action, as the steps that make it up.

use melra_core::operation::browser::Step;

use super::{
    error::Result,
    events::Tab,
    results::{Facts, Outcome},
    targets::Search,
    turn::Turn,
};

impl Turn<'_> {
    pub(super) async fn act(&self) -> Result<Outcome> {
        let facts = match self.operation.step {
            Step::Navigate => return self.act_on(&self.usable_tab().await?).await,
            Step::Tabs => Facts::Looked {},
            Step::TabNew => Facts::Opened { opened: true, index: self.new_tab(self.operation.visits()).await? },
            Step::TabSwitch { tab_index: index } => {
                Facts::Switched { switched: true, index, url: self.switch(&self.tab_at(index)?).await? }
            }
            Step::Close { tab_index } => {
                let tab = tab_index.map_or_else(|| self.active(), |index| self.tab_at(index))?;
                let url = self.url_of(&tab).await?;
                self.check_url(&url)?;
                self.input.send(self.close(&tab)).await?;
                Facts::Closed { closed: true, url }
            }
            _ => return self.act_on(&self.active()?).await,
        };
        let mut outcome = Outcome::from(facts);
        outcome.tabs = Some(self.list_tabs().await?);
        Ok(outcome)
    }

    async fn act_on(&self, tab: &Tab) -> Result<Outcome> {
        let mut search = Search::new(self, tab);
        let moved = |status: Option<Option<u16>>| Facts::Moved { moved: status.is_some(), status: status.flatten() };
        let facts = match &self.operation.step {
            Step::Navigate => {
                Facts::Loaded { status: self.navigate(tab, self.operation.visits().unwrap_or_default()).await? }
            }
            Step::Reload => Facts::Loaded { status: self.travel(tab, 0).await?.flatten() },
            Step::Back => moved(self.travel(tab, -1).await?),
            Step::Forward => moved(self.travel(tab, 1).await?),
            Step::Wait(awaited) => self.wait(tab, awaited).await.map(|()| Facts::Waited { waited: true })?,
            Step::Click { target } => search.click(target).await.map(|()| Facts::Clicked { clicked: true })?,
            Step::Type { target, value, typing } => {
                search.r#type(target, value, *typing).await.map(|()| Facts::Typed { typed: true })?
            }
            Step::FillForm { fields, target, typing } => {
                for field in fields {
                    search.r#type(&field.target, &field.value, *typing).await?;
                }
                if let Some(target) = target {
                    search.click(target).await?;
                }
                Facts::Filled { filled: fields.len(), submitted: target.is_some() }
            }
            Step::Select { target, values } => Facts::Selected { selected: search.select(target, values).await? },
            Step::Press { key, target } => {
                search.press(key, target.as_ref()).await.map(|()| Facts::Pressed { pressed: key.clone() })?
            }
            Step::Scroll { direction, pixels, target } => Facts::Scrolled {
                scrolled: *direction,
                scroll_y: search.scroll(*direction, *pixels, target.as_ref()).await?,
            },
            Step::Upload { target, file_paths } => {
                search.upload(target, file_paths).await.map(|()| Facts::Uploaded { uploaded: file_paths.len() })?
            }
            Step::Download { target } => search.download(target).await?,
            Step::Screenshot { full_page } => {
                let (facts, png) = self.screenshot(tab, *full_page).await?;
                let mut outcome = Outcome::from(facts);
                outcome.png = Some(png);
                return Ok(outcome);
            }
            Step::Inspect { target: Some(target) } => return self.inspect(tab, target).await.map(Outcome::from),
            // Only `inspect` comes here: the actions on tabs are all in `act`.
            Step::Inspect { target: None }
            | Step::Tabs
            | Step::TabNew
            | Step::TabSwitch { .. }
            | Step::Close { .. } => {
                let mut outcome = Outcome::from(Facts::Looked {});
                outcome.page = Some(self.read(&self.enter(tab).await?).await?);
                return Ok(outcome);
            }
        };
        let (page, settling) = self.settle(tab).await?;
        let page = (!matches!(facts, Facts::Downloaded { .. })).then_some(page);
        let mut outcome = Outcome::from(facts);
        (outcome.page, outcome.settle) = (page, Some(settling));
        Ok(outcome)
    }

    /// Input that a stuck page has not taken could still land, after its task was reconciled. So that page goes.
    pub(super) async fn abandon(&self) {
        self.session.scene.send_modify(|scene| scene.is_opening = false);
        if let Some(tab) = self.active().ok().filter(|_| self.input.is_unanswered())
            && !self.answers(&tab).await
        {
            // No other tab takes its place, lest the next action land there.
            self.session.scene.send_modify(|scene| scene.active = None);
            let _ = self.close(&tab).await;
        }
    }
}
