// The browser adapter's script inside a page. It reads the page, finds targets, and prepares them for input.
//
// It runs once in each document, in an isolated world: the page can neither see it nor replace what it calls. It sets
// no timers, since a sandboxed frame would never fire them, so all waiting is done by the adapter. The adapter calls
// only the members of `functions`, near the end.
globalThis.melra ??= (() => {
  const CONTROL_ROLES = 'button checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio option radio ' +
    'searchbox slider spinbutton switch tab textbox treeitem';
  const EDITABLE = '[contenteditable]:not([contenteditable=false])';
  const FIELDS = `input,textarea,${EDITABLE}`;
  const INTERACTIVE = `a[href],button,select,summary,[onclick],[tabindex]:not([tabindex^="-"]),${FIELDS},` +
    CONTROL_ROLES.split(' ').map(role => `[role=${role}]`).join();
  const TAG_ROLES = {
    article: 'article', aside: 'complementary', button: 'button', dialog: 'dialog', fieldset: 'group', details: 'group',
    figure: 'figure', footer: 'contentinfo', form: 'form', h1: 'heading', h2: 'heading', h3: 'heading', h4: 'heading',
    h5: 'heading', h6: 'heading', header: 'banner', hr: 'separator', img: 'img', li: 'listitem', main: 'main',
    meter: 'meter', nav: 'navigation', ol: 'list', option: 'option', output: 'status', p: 'paragraph',
    progress: 'progressbar', section: 'region', summary: 'button', table: 'table', td: 'cell', textarea: 'textbox',
    th: 'columnheader', tr: 'row', ul: 'list',
  };
  const INPUT_ROLES = {
    button: 'button', checkbox: 'checkbox', file: 'button', hidden: null, image: 'button', number: 'spinbutton',
    radio: 'radio', range: 'slider', reset: 'button', search: 'searchbox', submit: 'button',
  };
  const CAPTCHAS = {
    arkose: 'iframe[src*="arkoselabs."],iframe[src*="funcaptcha."],#FunCaptcha',
    hcaptcha: 'iframe[src*="hcaptcha.com"],.h-captcha',
    recaptcha: 'iframe[src*="/recaptcha/"],.g-recaptcha',
    turnstile: 'iframe[src*="challenges.cloudflare.com"],.cf-turnstile',
  };
  const BUTTON_INPUTS = 'input:is([type=button],[type=submit],[type=reset])';
  const TAKES_NO_TEXT = `a[href],button,${BUTTON_INPUTS},input:is([type=checkbox],[type=radio],[type=file])`;
  // Pages hide these and draw their own version in the label, which passes a click on to them.
  const RESTYLED_CONTROLS = 'input:is([type=checkbox],[type=radio],[type=file]),select';
  // A click on one of these inside a label does not reach the label's control.
  const TAKES_OWN_CLICK =
    'a[href],button,details,embed,iframe,input,label,select,textarea,audio[controls],video[controls]';
  const NON_TEXT_ELEMENTS = 'head,script,style,noscript,template,textarea';
  // What keystrokes put into these depends on the locale.
  const PICKERS = ['color', 'date', 'datetime-local', 'month', 'range', 'time', 'week'];
  // Separates the part of a selector that finds a shadow host from the part inside that host.
  const INTO_SHADOW = ' >>> ';
  // Attribute values that can stand in a selector without escaping.
  const QUOTABLE = /^[^'\\>\p{Cc}]{1,80}$/u;

  // A form's field hides the property of the form that has the same name, such as `children`. These three go through
  // the prototype instead.
  const domProperty = (node, name) => Reflect.get(Object.getPrototypeOf(node), name, node);
  const matches = (element, selector) => Element.prototype.matches.call(element, selector);
  const rawAttribute = (element, name) => Element.prototype.getAttribute.call(element, name);

  const collapseSpaces = text => (text ?? '').replace(/\s+/g, ' ').trim();
  const normalize = text => collapseSpaces(text).toLowerCase();
  const attribute = (element, name) => rawAttribute(element, name)?.slice(0, 200) || null;
  const parentOf = node => node.assignedSlot ?? domProperty(node, 'parentElement') ?? node.getRootNode().host;
  const isWithin = (node, outer) => !!node && (node === outer || isWithin(parentOf(node), outer));

  // The document and every open shadow root in it.
  function allRoots() {
    const found = [document];
    for (const root of found) {
      const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
      while (walker.nextNode()) if (walker.currentNode.shadowRoot) found.push(walker.currentNode.shadowRoot);
    }
    return found;
  }
  const queryAll = (selector, within = allRoots()) => within.flatMap(root => [...root.querySelectorAll(selector)]);

  function isVisible(element) {
    if (!element.checkVisibility({ visibilityProperty: true })) {
      return getComputedStyle(element).display === 'contents' && [...domProperty(element, 'children')].some(isVisible);
    }
    const { width, height } = element.getBoundingClientRect();
    return width > 0 && height > 0;
  }

  // A label whose parts are all positioned has no size of its own.
  const isLabelVisible = label => [label, ...label.children].some(part => part !== label.control && isVisible(part));
  const visibleLabels = element =>
    matches(element, RESTYLED_CONTROLS) ? [...element.labels].filter(isLabelVisible) : [];
  const isReachable = element => isVisible(element) || visibleLabels(element).length > 0;

  // The fields that have been seen masked. A password stays a secret when its page switches to showing it.
  const secrets = new WeakSet();
  function isSecret(element) {
    if (!matches(element, FIELDS)) return false;
    const isMasked = element.type === 'password' || getComputedStyle(element).webkitTextSecurity !== 'none' ||
      /(current|new)-password/.test(rawAttribute(element, 'autocomplete'));
    if (isMasked) secrets.add(element);
    return secrets.has(element);
  }

  function roleOf(element) {
    const role = normalize(rawAttribute(element, 'role')).split(' ')[0];
    if (role) return role.slice(0, 100);
    switch (element.localName) {
      case 'a': case 'area': return element.hasAttribute('href') ? 'link' : null;
      case 'select': return element.multiple || element.size > 1 ? 'listbox' : 'combobox';
      case 'input':
        return element.type in INPUT_ROLES ? INPUT_ROLES[element.type] : element.list ? 'combobox' : 'textbox';
      default: return matches(element, EDITABLE) ? 'textbox' : TAG_ROLES[element.localName] ?? null;
    }
  }

  // What an element says, as a screen reader would have it, but never what was typed into it.
  function spokenText(top) {
    let words = '';
    (function visit(node) {
      if (node.nodeType === Node.TEXT_NODE) words += node.data.replace(/\s+/g, ' ');
      if (node.nodeType !== Node.ELEMENT_NODE || matches(node, `${NON_TEXT_ELEMENTS},select,${FIELDS}`)) return;
      const { display } = getComputedStyle(node);
      if (node !== top && (display === 'none' || node.ariaHidden === 'true')) return;
      const gap = display === 'inline' && node.localName !== 'br' ? '' : ' ';
      const label = rawAttribute(node, 'aria-label') || rawAttribute(node, 'alt');
      words += gap + (label ?? '');
      const slotted = node.assignedNodes?.({ flatten: true });
      for (const child of label ? [] : slotted ?? (node.shadowRoot ?? node).childNodes) {
        if (words.length > 1000) break;
        visit(child);
      }
      words += gap;
    })(top);
    return collapseSpaces(words);
  }

  // The element's accessible name.
  function nameOf(element) {
    const ids = collapseSpaces(rawAttribute(element, 'aria-labelledby')).split(' ');
    const said = labels => collapseSpaces([...labels].filter(Boolean).map(spokenText).join(' '));
    return said(ids.map(id => element.getRootNode().getElementById(id))) ||
      collapseSpaces(rawAttribute(element, 'aria-label')) ||
      said(domProperty(element, 'labels') ?? []) ||
      (matches(element, BUTTON_INPUTS) ? collapseSpaces(element.value) || element.type : spokenText(element)) ||
      collapseSpaces(rawAttribute(element, 'alt') || rawAttribute(element, 'title') ||
        rawAttribute(element, 'placeholder'));
  }

  // A selector that finds this element first, built from its nearest stable id or attribute.
  function selectorOf(element) {
    const root = element.getRootNode(), steps = [];
    for (let node = element; node; node = domProperty(node, 'parentElement')) {
      const tag = CSS.escape(node.localName), id = attribute(node, 'id');
      const by = name =>
        QUOTABLE.test(rawAttribute(node, name) ?? '') && `${tag}[${name}='${rawAttribute(node, name)}']`;
      const handles = [id && `#${CSS.escape(id)}`, ...['data-testid', 'name', 'href'].map(by)];
      if (node === document.body) handles.push(tag);
      const unique = handles.find(selector => selector && root.querySelector(selector) === node);
      if (unique) { steps.unshift(unique); break; }
      let place = 1;
      for (let other = node; (other = other.previousElementSibling);) place += other.localName === node.localName;
      steps.unshift(matches(node, ':only-of-type') ? tag : `${tag}:nth-of-type(${place})`);
      if (!domProperty(node, 'parentElement') && root.host) steps.unshift(':host');
    }
    return (root.host ? selectorOf(root.host) + INTO_SHADOW : '') + steps.join('>');
  }

  const isDisabled = element => matches(element, ':disabled') || !!element.closest('[aria-disabled=true]');

  // The element's entry in a result.
  function describe(element) {
    const isControl = matches(element, 'button,input,select,textarea');
    const isToggle = matches(element, 'input:is([type=checkbox],[type=radio])');
    const hasValue = matches(element, 'input,select,textarea') && !isSecret(element);
    const selector = selectorOf(element);
    return {
      tag: element.localName.slice(0, 100), role: roleOf(element), name: nameOf(element).slice(0, 200) || null,
      type: element.localName === 'input' ? element.type : attribute(element, 'type'),
      id: attribute(element, 'id'), testId: attribute(element, 'data-testid'),
      attributeName: attribute(element, 'name'), placeholder: attribute(element, 'placeholder'),
      href: typeof element.href === 'string' && element.href.slice(0, 2000) || null,
      value: hasValue ? element.value.slice(0, 500) : null,
      disabled: isDisabled(element) || (isControl ? false : null),
      checked: isToggle ? element.checked : element.ariaChecked ? element.ariaChecked === 'true' : null,
      selector: selector.length <= 2000 ? selector : null,
    };
  }

  // The text that the page shows, without the content of secret fields.
  function pageText(within) {
    // For what is not drawn, innerText would be the source, scripts included.
    const drawn = element => element?.checkVisibility() ? element.innerText ?? element.textContent : '';
    const shadows = within.slice(1).flatMap(root => [...domProperty(root, 'children')]);
    const text = [document.body ?? document.documentElement, ...shadows].map(drawn).filter(Boolean).join('\n');
    const masked = queryAll(EDITABLE, within).filter(isSecret).map(element => element.innerText.trim());
    return masked.filter(Boolean).reduce((rest, secret) => rest.replaceAll(secret, ''), text);
  }

  function bySelector(selector, within) {
    const [first, ...deeper] = selector.split(INTO_SHADOW);
    const descend = (hosts, step) => queryAll(step, hosts.map(host => host.shadowRoot).filter(Boolean));
    return deeper.reduce(descend, queryAll(first, within));
  }

  // Whole matches come before partial ones, so that "Save" does not mean "Save as".
  function rankByWording(elements, wanted, wordings) {
    const ranks = [[], [], []];
    const exact = collapseSpaces(wanted);
    const loose = normalize(wanted);
    for (const element of elements) {
      const texts = wordings(element).map(collapseSpaces), lower = texts.map(text => text.toLowerCase());
      const fits = [texts.includes(exact), lower.includes(loose), lower.some(text => text.includes(loose))];
      ranks[fits.indexOf(true)]?.push(element);
    }
    return ranks.flat();
  }

  function byRole(role, name, within) {
    const wanted = normalize(role);
    const found = queryAll('*', within).filter(element => roleOf(element) === wanted);
    // A page's own widget may have the role and name of the hidden control that it replaces.
    const elements = [...found.filter(isVisible), ...found.filter(element => !isVisible(element))];
    return name ? rankByWording(elements, name, element => [nameOf(element)]) : elements;
  }

  // The innermost elements that hold the text.
  function byText(text, within) {
    const squashed = words => words.replace(/\s+/g, '').toLowerCase();
    const wanted = squashed(text), holders = queryAll(BUTTON_INPUTS, within);
    const visit = element => {
      if (!squashed(element.textContent).includes(wanted)) return false;
      if (matches(element, NON_TEXT_ELEMENTS) || isSecret(element)) return true;
      if (![...domProperty(element, 'children')].map(visit).includes(true)) holders.push(element);
      return true;
    };
    within.forEach(root => [...domProperty(root, 'children')].forEach(visit));
    return rankByWording(holders, text, holder =>
      holder.localName === 'input' ? [holder.value] : [holder.textContent, holder.innerText]);
  }

  // The elements that hold one of the others or lie within one, in the order of the others.
  const overlapping = (elements, others) =>
    others.flatMap(other => elements.filter(element => isWithin(other, element) || isWithin(element, other)));

  // The innermost element that a click at this point would hit.
  function elementAt({ x, y }) {
    let hit = document.elementFromPoint(x, y);
    while (hit?.shadowRoot) {
      const inner = hit.shadowRoot.elementFromPoint(x, y);
      if (!inner || inner === hit) break;
      hit = inner;
    }
    return hit;
  }

  // A point in one of the boxes at which `accepts` holds for what a click would hit.
  function pointIn(boxes, accepts) {
    for (const box of boxes) {
      const left = Math.max(box.left, 0);
      const top = Math.max(box.top, 0);
      const width = Math.min(box.right, innerWidth) - left;
      const height = Math.min(box.bottom, innerHeight) - top;
      if (width <= 0 || height <= 0) continue;
      for (const [across, down] of [[.5, .5], [.15, .15], [.85, .15], [.15, .85], [.85, .85]]) {
        const point = { x: left + width * across, y: top + height * down };
        if (accepts(elementAt(point))) return point;
      }
    }
  }

  // Text that is slotted into the element counts as a hit on the element's host.
  const isHosted = (element, hit) => hit?.shadowRoot && isWithin(element, hit) && element.querySelector('slot');

  function activatesLabel(hit, label) {
    let receiver = hit;
    while (receiver && !matches(receiver, TAKES_OWN_CLICK)) receiver = parentOf(receiver);
    return receiver === label || isHosted(label, hit);
  }

  // A point at which a click reaches the element, and not something over it.
  function pointOn(element) {
    const control = element.closest('a,button,label,[role=button],[role=link]') ?? element;
    const labels = [...domProperty(element, 'labels') ?? []];
    const isInControl = hit => labels.includes(control) ? isWithin(hit, element) : isWithin(hit, control);
    return pointIn(element.getClientRects(), hit =>
      isHosted(element, hit) || isInControl(hit) || labels.some(label => activatesLabel(hit, label)));
  }

  function pointOnLabel(label) {
    // A link may fill most of a label, so each of its parts is tried too, and the box that a page draws at its start.
    const parts = document.createRange();
    parts.selectNodeContents(label);
    const boxes = [...label.getClientRects(), ...parts.getClientRects()];
    const starts = boxes.map(box => new DOMRect(box.left, box.top, Math.min(box.width, box.height), box.height));
    return pointIn([...boxes, ...starts], hit => activatesLabel(hit, label));
  }

  const pointFor = element => pointOn(element) ?? visibleLabels(element).map(pointOnLabel).find(Boolean);

  const scrollToCentre = element => element.scrollIntoView({ block: 'center', inline: 'center', behavior: 'instant' });
  const fireChangeEvents = element => ['input', 'change'].forEach(type =>
    element.dispatchEvent(new Event(type, { bubbles: true, composed: type === 'input' })));

  // The element that scrolls: the nearest one around `start`, or without `start` the page or its central pane.
  function scrollingPane(start) {
    const scrolls = element =>
      element.scrollHeight > element.clientHeight && /auto|scroll/.test(getComputedStyle(element).overflowY);
    const page = document.scrollingElement ?? document.documentElement;
    if (!start && page.scrollHeight > page.clientHeight) return page;
    // An application often scrolls a pane, and not the page.
    let pane = start ?? elementAt({ x: innerWidth / 2, y: innerHeight / 2 });
    while (pane && !scrolls(pane)) pane = parentOf(pane);
    return pane ?? page;
  }

  const navigation = () => performance.getEntriesByType('navigation')[0];

  // The element that `find` chose last.
  let chosen;
  // The state of `watchMutations`.
  let watch;

  // A function that depends on the chosen element's state returns one of these two.
  const ready = value => ({ ready: value });
  const notReady = reason => ({ notReady: reason });
  // The chosen element, or the control that it labels.
  const control = () => matches(chosen, `select,${FIELDS}`) ? chosen : chosen.closest('label')?.control ?? chosen;
  // Why the element cannot take input now, or null if it can.
  const obstacleTo = element => !element.isConnected ? notReady('the target was removed')
    : !isReachable(element) ? notReady('the target is not visible')
    : isDisabled(element) ? notReady('the target is disabled') : null;
  const options = values => values.map(value => {
    const offered = [...control().options].filter(option => !option.matches(':disabled'));
    return offered.find(option => option.value === value) ??
      offered.find(option => collapseSpaces(option.label) === collapseSpaces(value));
  });

  const functions = {
    isApprovalSurface: () => !!document.querySelector('meta[name="melra-approval-surface"]'),
    holdsSecret: () => queryAll(FIELDS).filter(isSecret)
      .some(field => field.value || rawAttribute(field, 'value') || field.textContent),
    status: () => navigation()?.responseStatus || null,
    title: () => document.title.slice(0, 500),
    height: () => document.documentElement.scrollHeight,
    isLoading: () => document.readyState === 'loading' ||
      document.readyState === 'interactive' && navigation()?.domContentLoadedEventStart === 0,
    containsText: text => collapseSpaces(pageText(allRoots())).includes(collapseSpaces(text)),

    // Returns the number of mutations since the last call with this `waitId`, and how long ago the latest was.
    watchMutations(waitId) {
      if (watch?.waitId !== waitId) {
        watch?.observer.disconnect();
        const observer = new MutationObserver(records => {
          watch.mutations += records.length;
          watch.latest = performance.now();
        });
        const everything = { subtree: true, childList: true, attributes: true, characterData: true };
        allRoots().forEach(root => observer.observe(root, everything));
        watch = { waitId, observer, mutations: 0, latest: performance.now() };
      }
      const { mutations, latest } = watch;
      watch.mutations = 0;
      return { mutations, stillMs: Math.floor(performance.now() - latest) };
    },

    read({ maxChars, maxElements }) {
      watch?.observer.disconnect();
      const within = allRoots(), isShown = innerWidth > 0 && innerHeight > 0, elements = [];
      for (const element of isShown ? queryAll(INTERACTIVE, within) : []) {
        if (elements.length > maxElements) break;
        if (isReachable(element)) elements.push(describe(element));
      }
      // A character takes at most two UTF-16 units, and one more shows that there is more.
      const text = isShown ? pageText(within).trim().slice(0, 2 * maxChars + 1) : '';
      const captchas = Object.keys(CAPTCHAS).filter(vendor => queryAll(CAPTCHAS[vendor], within).length);
      return { title: functions.title(), text, elements, captchas };
    },

    // Chooses the element that the functions below act on.
    find({ role, name, selector, text }) {
      const within = allRoots();
      const named = hits => name && !role ? rankByWording(hits, name, element => [nameOf(element)]) : hits;
      // Each key of the target gives one way to find it. They are tried in this order.
      const ways = [
        role && { find: () => byRole(role, name, within), isNamed: !!name },
        selector && { find: () => named(bySelector(selector, within)) },
        collapseSpaces(text) && { find: () => named(byText(text, within)) },
      ].filter(Boolean);
      let hidden;
      for (const [at, way] of ways.entries()) {
        let hits = way.find();
        // The first of many buttons is not the one that the later keys describe.
        if (hits.length > 1) {
          const agreed = ways.slice(at + 1).reduce((kept, later) => overlapping(kept, later.find()), hits);
          if (agreed.length || !way.isNamed) hits = agreed;
        }
        if ((chosen = hits.find(isReachable))) return 'visible';
        hidden ??= hits[0];
      }
      chosen = hidden;
      return hidden ? 'hidden' : 'absent';
    },

    excerpt: maxChars => ({
      text: (chosen.innerText ?? chosen.textContent).slice(0, 2 * maxChars + 1),
      // oxlint-disable-next-line no-restricted-properties -- it is only read
      html: chosen.innerHTML.slice(0, 2 * maxChars + 1),
    }),

    // Returns a point at which a click reaches the chosen element, scrolling it into view if necessary.
    clickPoint(mustScroll) {
      if (obstacleTo(chosen)) return obstacleTo(chosen);
      const inView = !mustScroll && pointFor(chosen);
      if (inView) return ready(inView);
      for (const surface of [chosen, ...visibleLabels(chosen)]) {
        scrollToCentre(surface);
        const point = pointFor(chosen);
        if (point) return ready(point);
      }
      return notReady('the target is covered by another element');
    },

    // Translates a point of the inner frame that `owner` holds into this document's viewport.
    translatePoint({ x, y }, owner) {
      const box = owner.getBoundingClientRect(), style = getComputedStyle(owner);
      const point = {
        x: box.left + (owner.clientLeft + parseFloat(style.paddingLeft) + x) * box.width / owner.offsetWidth,
        y: box.top + (owner.clientTop + parseFloat(style.paddingTop) + y) * box.height / owner.offsetHeight,
      };
      const isReached = isVisible(owner) && elementAt(point) === owner;
      return isReached ? ready(point) : notReady("the target's frame is hidden or covered");
    },

    isHovered: () => !!document.querySelector(':root:hover'),

    // Focuses the chosen element. For typing, it also selects the content or puts the caret at its end.
    focus({ toType, clear }) {
      const field = control();
      if (obstacleTo(field)) return obstacleTo(field);
      if (toType && field.readOnly) return notReady('the target is read-only');
      if (toType && matches(field, TAKES_NO_TEXT)) return notReady('the target takes no text');
      // The result is not needed. The call remembers a masked field, in case the page reveals it later.
      isSecret(field);
      let host = field;
      while (host.isContentEditable && host.parentElement?.isContentEditable) host = host.parentElement;
      host.focus();
      const isFocused = host.getRootNode().activeElement === host || host === document.body;
      if (!isFocused) return notReady('the target does not take the focus');
      if (toType && field.isContentEditable) {
        getSelection().selectAllChildren(field);
        if (!clear) getSelection().collapseToEnd();
      } else if (toType && field.select) {
        field.select();
        if (!clear) getSelection().modify('move', 'forward', 'documentboundary');
      }
      const isEmpty = !(field.isContentEditable ? field.textContent : field.value);
      return ready({ isEmpty, isPicker: PICKERS.includes(field.type) });
    },

    // Sets a picker's value. Returns false, with nothing changed, if the value is not in the picker's standard form.
    setPickerValue(value) {
      const field = control(), trial = field.cloneNode();
      trial.value = value;
      if (normalize(trial.value) !== normalize(value)) return false;
      field.value = value;
      fireChangeEvents(field);
      return true;
    },

    offersOptions(values) {
      if (control().localName !== 'select') return notReady('the target is not a select');
      if (values.length > 1 && !control().multiple) return notReady('the target takes only one value');
      if (!options(values).every(Boolean)) return notReady('the target has no such option');
      return obstacleTo(control()) ?? ready(true);
    },

    select(values) {
      const field = control(), wanted = options(values);
      field.selectedIndex = -1;
      wanted.forEach(option => option.selected = true);
      const selected = [...field.selectedOptions].map(option => option.value.slice(0, 2000));
      fireChangeEvents(field);
      return selected;
    },

    // Returns whether the chosen element is a file input. The adapter clicks any other, which must then ask for files.
    takesFiles(count) {
      if (!control().matches('input[type=file]')) return ready(false);
      chosen = control();
      if (count > 1 && !chosen.multiple) return notReady('the target takes only one file');
      return isDisabled(chosen) ? notReady('the target is disabled') : ready(true);
    },

    scroll({ direction, pixels, hasTarget }) {
      if (direction === 'into_view') {
        scrollToCentre(visibleLabels(chosen)[0] ?? chosen);
        return Math.round(scrollY);
      }
      const pane = scrollingPane(hasTarget ? chosen : null);
      const tops = { up: pane.scrollTop - pixels, down: pane.scrollTop + pixels, top: 0, bottom: pane.scrollHeight };
      pane.scrollTo({ top: tops[direction], behavior: 'instant' });
      return Math.round(pane.scrollTop);
    },
  };

  // Half of a surrogate pair is not text that the adapter could read.
  const wellFormed = (_, value) => typeof value === 'string' ? value.toWellFormed() : value;
  return {
    chosen: () => chosen,
    answer: ([name, argument], element) => JSON.stringify(functions[name](argument, element), wellFormed),
  };
})();
