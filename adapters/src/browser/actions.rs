//! Maps each browser action to the calls that carry it out, and assembles its result.

use melra_core::operation::browser::{BrowserCommand, Target};

use super::{
    error::Result,
    navigation::{HistoryMove, HistoryOutcome},
    results::{ActionDetails, ActionResult},
    running_action::RunningAction,
    state::Tab,
    targets::PageInteraction,
};

impl RunningAction<'_> {
    /// Carries out the operation. An action on the tabs themselves has the list of tabs in its result.
    pub(super) async fn perform(&self) -> Result<ActionResult> {
        let details = match self.operation.step {
            BrowserCommand::Tabs => ActionDetails::Empty {},
            BrowserCommand::TabNew => {
                let index = self.open_tab(self.operation.navigation_url()).await?;
                ActionDetails::Opened { opened: true, index }
            }
            BrowserCommand::TabSwitch { tab_index: index } => {
                let url = self.switch_to_tab(&self.tab_at(index)?).await?;
                ActionDetails::Switched { switched: true, index, url }
            }
            BrowserCommand::Close { tab_index } => {
                let tab = match tab_index {
                    Some(index) => self.tab_at(index)?,
                    None => self.active_tab()?,
                };
                let url = self.tab_url(&tab).await?;
                self.check_required_url(&url)?;
                self.input.track(self.close_tab(&tab)).await?;
                ActionDetails::Closed { closed: true, url }
            }
            BrowserCommand::Navigate => return self.perform_on_page(&self.responsive_tab().await?).await,
            _ => return self.perform_on_page(&self.active_tab()?).await,
        };
        Ok(ActionResult { tabs: Some(self.list_tabs().await?), ..details.into() })
    }

    /// Carries out an action on one page. Except for `screenshot` and `inspect`, it then waits until the page has
    /// stopped changing, and reads the page.
    async fn perform_on_page(&self, tab: &Tab) -> Result<ActionResult> {
        let mut interaction = PageInteraction::new(self, tab);
        let details = match &self.operation.step {
            BrowserCommand::Navigate => {
                let url = self.operation.navigation_url().unwrap_or_default();
                ActionDetails::Loaded { status: self.navigate(tab, url).await? }
            }
            BrowserCommand::Reload => {
                ActionDetails::Loaded { status: self.move_in_history(tab, HistoryMove::Reload).await?.status }
            }
            BrowserCommand::Back => history_details(self.move_in_history(tab, HistoryMove::Back).await?),
            BrowserCommand::Forward => history_details(self.move_in_history(tab, HistoryMove::Forward).await?),
            BrowserCommand::Wait(awaited) => {
                self.wait_until(tab, awaited).await?;
                ActionDetails::Waited { waited: true }
            }
            BrowserCommand::Click { target } => {
                interaction.click(target).await?;
                ActionDetails::Clicked { clicked: true }
            }
            BrowserCommand::Type { target, value, typing } => {
                interaction.type_text(target, value, *typing).await?;
                ActionDetails::Typed { typed: true }
            }
            BrowserCommand::FillForm { fields, target: submit_button, typing } => {
                for field in fields {
                    interaction.type_text(&field.target, &field.value, *typing).await?;
                }
                if let Some(submit_button) = submit_button {
                    interaction.click(submit_button).await?;
                }
                ActionDetails::Filled { filled: fields.len(), submitted: submit_button.is_some() }
            }
            BrowserCommand::Select { target, values } => {
                ActionDetails::Selected { selected: interaction.select(target, values).await? }
            }
            BrowserCommand::Press { key, target } => {
                interaction.press(key, target.as_ref()).await?;
                ActionDetails::Pressed { pressed: key.clone() }
            }
            BrowserCommand::Scroll { direction, pixels, target } => {
                let scroll_y = interaction.scroll(*direction, *pixels, target.as_ref()).await?;
                ActionDetails::Scrolled { scrolled: *direction, scroll_y }
            }
            BrowserCommand::Upload { target, file_paths } => {
                interaction.upload(target, file_paths).await?;
                ActionDetails::Uploaded { uploaded: file_paths.len() }
            }
            BrowserCommand::Download { target } => interaction.download(target).await?,
            BrowserCommand::Screenshot { full_page } => return self.screenshot(tab, *full_page).await,
            BrowserCommand::Inspect { target } => return self.inspect(tab, target.as_ref()).await,
            // `perform` handles these itself and never passes them on.
            BrowserCommand::Tabs
            | BrowserCommand::TabNew
            | BrowserCommand::TabSwitch { .. }
            | BrowserCommand::Close { .. } => {
                return self.inspect(tab, None).await;
            }
        };

        let (page, settle_report) = self.settle_and_read(tab).await?;
        // The page is left out of a download's result, because both have a `url` and their fields are merged.
        let page = if matches!(details, ActionDetails::Downloaded { .. }) { None } else { Some(page) };
        Ok(ActionResult { page, settle: Some(settle_report), ..details.into() })
    }

    /// Reads one element, or without a target the whole page.
    async fn inspect(&self, tab: &Tab, target: Option<&Target>) -> Result<ActionResult> {
        if let Some(target) = target {
            return Ok(self.read_element(tab, target).await?.into());
        }
        let frames = self.frames_at_required_url(tab).await?;
        Ok(ActionResult { page: Some(self.read_page(&frames).await?), ..ActionDetails::Empty {}.into() })
    }

    /// Runs after an action has failed or was stopped. If a stuck page has not taken its input, the page is closed,
    /// because that input could otherwise land after the kernel has checked whether it had an effect.
    pub(super) async fn clean_up_after_failure(&self) {
        self.session.state.send_modify(|state| state.is_opening_tab = false);
        if !self.input.is_unacknowledged() {
            return;
        }
        let Ok(tab) = self.active_tab() else { return };
        if self.is_responsive(&tab).await {
            return;
        }

        // No other tab becomes active in its place, or the next action would land there.
        self.session.state.send_modify(|state| state.active = None);
        let _ = self.close_tab(&tab).await;
    }
}

fn history_details(HistoryOutcome { moved, status }: HistoryOutcome) -> ActionDetails {
    ActionDetails::Moved { moved, status }
}
