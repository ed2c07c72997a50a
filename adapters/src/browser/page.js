// Runs once in each document, in a world of its own: the page can neither see it nor replace what it calls.
// It sets no timers, since a sandboxed frame would never fire them. All waiting is the adapter's.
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
  const TEXTLESS = `a[href],button,${BUTTON_INPUTS},input:is([type=checkbox],[type=radio],[type=file])`;
  // Pages hide these and draw their own version in the label, which passes a click on to them.
  const RESTYLED = 'input:is([type=checkbox],[type=radio],[type=file]),select';
  // A click on one of these inside a label does not reach the label's control.
  const TAKES_OWN_CLICK = 'a[href],button,details,embed,iframe,input,label,select,textarea,audio[controls],video[controls]';
  const UNSPOKEN = 'head,script,style,noscript,template,textarea';
  // What keystrokes put into these depends on the locale.
  const PICKERS = ['color', 'date', 'datetime-local', 'month', 'range', 'time', 'week'];
  const INTO_SHADOW = ' >>> ';
  const QUOTABLE = /^[^'\\>\p{Cc}]{1,80}$/u;

  // A field's name hides the property of its form that has the same name, such as `children`.
  const own = (node, name) => Reflect.get(Object.getPrototypeOf(node), name, node);
  const is = (element, selector) => Element.prototype.matches.call(element, selector);
  const given = (element, name) => Element.prototype.getAttribute.call(element, name);

  const tidy = text => (text ?? '').replace(/\s+/g, ' ').trim();
  const folded = text => tidy(text).toLowerCase();
  const attribute = (element, name) => given(element, name)?.slice(0, 200) || null;
  const parentOf = node => node.assignedSlot ?? own(node, 'parentElement') ?? node.getRootNode().host;
  const isWithin = (node, outer) => !!node && (node === outer || isWithin(parentOf(node), outer));

  function roots() {
    const found = [document];
    for (const root of found) {
      const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
      while (walker.nextNode()) if (walker.currentNode.shadowRoot) found.push(walker.currentNode.shadowRoot);
    }
    return found;
  }
  const everywhere = (selector, within = roots()) => within.flatMap(root => [...root.querySelectorAll(selector)]);

  function isVisible(element) {
    if (!element.checkVisibility({ visibilityProperty: true })) {
      return getComputedStyle(element).display === 'contents' && [...own(element, 'children')].some(isVisible);
    }
    const { width, height } = element.getBoundingClientRect();
    return width > 0 && height > 0;
  }

  // A label whose parts are all positioned has no size of its own.
  const isLabelVisible = label => [label, ...label.children].some(part => part !== label.control && isVisible(part));
  const visibleLabels = element => is(element, RESTYLED) ? [...element.labels].filter(isLabelVisible) : [];
  const isReachable = element => isVisible(element) || visibleLabels(element).length > 0;

  // A password stays one when its page offers to show it.
  const secrets = new WeakSet();
  function isSecret(element) {
    if (!is(element, FIELDS)) return false;
    const isMasked = element.type === 'password' || getComputedStyle(element).webkitTextSecurity !== 'none' ||
      /(current|new)-password/.test(given(element, 'autocomplete'));
    if (isMasked) secrets.add(element);
    return secrets.has(element);
  }

  function roleOf(element) {
    const role = folded(given(element, 'role')).split(' ')[0];
    if (role) return role.slice(0, 100);
    switch (element.localName) {
      case 'a': case 'area': return element.hasAttribute('href') ? 'link' : null;
      case 'select': return element.multiple || element.size > 1 ? 'listbox' : 'combobox';
      case 'input':
        return element.type in INPUT_ROLES ? INPUT_ROLES[element.type] : element.list ? 'combobox' : 'textbox';
      default: return is(element, EDITABLE) ? 'textbox' : TAG_ROLES[element.localName] ?? null;
    }
  }

  // What an element says, as a screen reader would have it, but never what was typed into it.
  function wordsOf(top) {
    let words = '';
    (function visit(node) {
      if (node.nodeType === Node.TEXT_NODE) words += node.data.replace(/\s+/g, ' ');
      if (node.nodeType !== Node.ELEMENT_NODE || is(node, `${UNSPOKEN},select,${FIELDS}`)) return;
      const { display } = getComputedStyle(node);
      if (node !== top && (display === 'none' || node.ariaHidden === 'true')) return;
      const gap = display === 'inline' && node.localName !== 'br' ? '' : ' ';
      const label = given(node, 'aria-label') || given(node, 'alt');
      words += gap + (label ?? '');
      const slotted = node.assignedNodes?.({ flatten: true });
      for (const child of label ? [] : slotted ?? (node.shadowRoot ?? node).childNodes) {
        if (words.length > 1000) break;
        visit(child);
      }
      words += gap;
    })(top);
    return tidy(words);
  }

  function nameOf(element) {
    const ids = tidy(given(element, 'aria-labelledby')).split(' ');
    const said = labels => tidy([...labels].filter(Boolean).map(wordsOf).join(' '));
    return said(ids.map(id => element.getRootNode().getElementById(id))) || tidy(given(element, 'aria-label')) ||
      said(own(element, 'labels') ?? []) ||
      (is(element, BUTTON_INPUTS) ? tidy(element.value) || element.type : wordsOf(element)) ||
      tidy(given(element, 'alt') || given(element, 'title') || given(element, 'placeholder'));
  }

  function selectorOf(element) {
    const root = element.getRootNode(), steps = [];
    for (let node = element; node; node = own(node, 'parentElement')) {
      const tag = CSS.escape(node.localName), id = attribute(node, 'id');
      const by = name => QUOTABLE.test(given(node, name) ?? '') && `${tag}[${name}='${given(node, name)}']`;
      const handles = [id && `#${CSS.escape(id)}`, ...['data-testid', 'name', 'href'].map(by)];
      if (node === document.body) handles.push(tag);
      const unique = handles.find(selector => selector && root.querySelector(selector) === node);
      if (unique) { steps.unshift(unique); break; }
      let place = 1;
      for (let other = node; (other = other.previousElementSibling);) place += other.localName === node.localName;
      steps.unshift(is(node, ':only-of-type') ? tag : `${tag}:nth-of-type(${place})`);
      if (!own(node, 'parentElement') && root.host) steps.unshift(':host');
    }
    return (root.host ? selectorOf(root.host) + INTO_SHADOW : '') + steps.join('>');
  }

  const isDisabled = element => is(element, ':disabled') || !!element.closest('[aria-disabled=true]');

  function describe(element) {
    const isControl = is(element, 'button,input,select,textarea');
    const isToggle = is(element, 'input:is([type=checkbox],[type=radio])');
    const hasValue = is(element, 'input,select,textarea') && !isSecret(element);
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

  function pageText(within) {
    // For what is not drawn, innerText would be the source, scripts included.
    const drawn = element => element?.checkVisibility() ? element.innerText ?? element.textContent : '';
    const shadows = within.slice(1).flatMap(root => [...own(root, 'children')]);
    const text = [document.body ?? document.documentElement, ...shadows].map(drawn).filter(Boolean).join('\n');
    const masked = everywhere(EDITABLE, within).filter(isSecret).map(element => element.innerText.trim());
    return masked.filter(Boolean).reduce((rest, secret) => rest.replaceAll(secret, ''), text);
  }

  function bySelector(selector, within) {
    const [first, ...deeper] = selector.split(INTO_SHADOW);
    const descend = (hosts, step) => everywhere(step, hosts.map(host => host.shadowRoot).filter(Boolean));
    return deeper.reduce(descend, everywhere(first, within));
  }

  // Whole matches come before partial ones, so that "Save" does not mean "Save as".
  function ranked(elements, wanted, wordings) {
    const ranks = [[], [], []], [exact, loose] = [tidy(wanted), folded(wanted)];
    for (const element of elements) {
      const texts = wordings(element).map(tidy), lower = texts.map(text => text.toLowerCase());
      const fits = [texts.includes(exact), lower.includes(loose), lower.some(text => text.includes(loose))];
      ranks[fits.indexOf(true)]?.push(element);
    }
    return ranks.flat();
  }

  function byRole(role, name, within) {
    const wanted = folded(role);
    const found = everywhere('*', within).filter(element => roleOf(element) === wanted);
    // A page's own widget may have the role and name of the hidden control that it replaces.
    const elements = [...found.filter(isVisible), ...found.filter(element => !isVisible(element))];
    return name ? ranked(elements, name, element => [nameOf(element)]) : elements;
  }

  // The innermost elements that hold the text.
  function byText(text, within) {
    const squashed = words => words.replace(/\s+/g, '').toLowerCase();
    const wanted = squashed(text), holders = everywhere(BUTTON_INPUTS, within);
    const visit = element => {
      if (!squashed(element.textContent).includes(wanted)) return false;
      if (is(element, UNSPOKEN) || isSecret(element)) return true;
      if (![...own(element, 'children')].map(visit).includes(true)) holders.push(element);
      return true;
    };
    within.forEach(root => [...own(root, 'children')].forEach(visit));
    return ranked(holders, text, it => it.localName === 'input' ? [it.value] : [it.textContent, it.innerText]);
  }

  // The elements that hold one of the others or lie within one, in the order of the others.
  const overlapping = (elements, others) =>
    others.flatMap(other => elements.filter(element => isWithin(other, element) || isWithin(element, other)));

  function hitAt({ x, y }) {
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
      const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
      const [width, height] = [Math.min(box.right, innerWidth) - left, Math.min(box.bottom, innerHeight) - top];
      if (width <= 0 || height <= 0) continue;
      for (const [across, down] of [[.5, .5], [.15, .15], [.85, .15], [.15, .85], [.85, .85]]) {
        const point = { x: left + width * across, y: top + height * down };
        if (accepts(hitAt(point))) return point;
      }
    }
  }

  // Text that is slotted into the element counts as a hit on the element's host.
  const isHosted = (element, hit) => hit?.shadowRoot && isWithin(element, hit) && element.querySelector('slot');

  function activatesLabel(hit, label) {
    let receiver = hit;
    while (receiver && !is(receiver, TAKES_OWN_CLICK)) receiver = parentOf(receiver);
    return receiver === label || isHosted(label, hit);
  }

  // A point at which a click reaches the element, and not something over it.
  function pointOn(element) {
    const control = element.closest('a,button,label,[role=button],[role=link]') ?? element;
    const labels = [...own(element, 'labels') ?? []];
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

  const centre = element => element.scrollIntoView({ block: 'center', inline: 'center', behavior: 'instant' });
  const announce = element => ['input', 'change'].forEach(type =>
    element.dispatchEvent(new Event(type, { bubbles: true, composed: type === 'input' })));

  function scroller(start) {
    const scrolls = it => it.scrollHeight > it.clientHeight && /auto|scroll/.test(getComputedStyle(it).overflowY);
    const page = document.scrollingElement ?? document.documentElement;
    if (!start && page.scrollHeight > page.clientHeight) return page;
    // An application often scrolls a pane, and not the page.
    let pane = start ?? hitAt({ x: innerWidth / 2, y: innerHeight / 2 });
    while (pane && !scrolls(pane)) pane = parentOf(pane);
    return pane ?? page;
  }

  const navigation = () => performance.getEntriesByType('navigation')[0];

  let chosen, watch;
  // A step that depends on the element's state gives one of these.
  const ready = value => ({ ready: value });
  const not = why => ({ not: why });
  const control = () => is(chosen, `select,${FIELDS}`) ? chosen : chosen.closest('label')?.control ?? chosen;
  const obstacle = element => !element.isConnected ? not('the target was removed')
    : !isReachable(element) ? not('the target is not visible')
    : isDisabled(element) ? not('the target is disabled') : null;
  const options = values => values.map(value => {
    const offered = [...control().options].filter(option => !option.matches(':disabled'));
    return offered.find(option => option.value === value) ?? offered.find(option => tidy(option.label) === tidy(value));
  });

  const functions = {
    isApprovalSurface: () => !!document.querySelector('meta[name="melra-approval-surface"]'),
    holdsSecret: () => everywhere(FIELDS).filter(isSecret).some(it => it.value || given(it, 'value') || it.textContent),
    status: () => navigation()?.responseStatus || null,
    title: () => document.title.slice(0, 500),
    height: () => document.documentElement.scrollHeight,
    isLoading: () => document.readyState === 'loading' ||
      document.readyState === 'interactive' && navigation()?.domContentLoadedEventStart === 0,
    says: text => tidy(pageText(roots())).includes(tidy(text)),

    // The mutations since the last call for this round, and how long ago the latest was.
    pulse(round) {
      if (watch?.round !== round) {
        watch?.observer.disconnect();
        const observer = new MutationObserver(records => {
          watch.mutations += records.length;
          watch.latest = performance.now();
        });
        const everything = { subtree: true, childList: true, attributes: true, characterData: true };
        roots().forEach(root => observer.observe(root, everything));
        watch = { round, observer, mutations: 0, latest: performance.now() };
      }
      const { mutations, latest } = watch;
      watch.mutations = 0;
      return { mutations, stillMs: Math.floor(performance.now() - latest) };
    },

    read({ maxChars, maxElements }) {
      watch?.observer.disconnect();
      const within = roots(), isShown = innerWidth > 0 && innerHeight > 0, elements = [];
      for (const element of isShown ? everywhere(INTERACTIVE, within) : []) {
        if (elements.length > maxElements) break;
        if (isReachable(element)) elements.push(describe(element));
      }
      // A character takes at most two units, and one more shows that there is more.
      const text = isShown ? pageText(within).trim().slice(0, 2 * maxChars + 1) : '';
      const captchas = Object.keys(CAPTCHAS).filter(vendor => everywhere(CAPTCHAS[vendor], within).length);
      return { title: functions.title(), text, elements, captchas };
    },

    // Chooses the element that the functions below act on.
    find({ role, name, selector, text }) {
      const within = roots();
      const named = hits => name && !role ? ranked(hits, name, element => [nameOf(element)]) : hits;
      const ways = [
        role && { find: () => byRole(role, name, within), isNamed: !!name },
        selector && { find: () => named(bySelector(selector, within)) },
        tidy(text) && { find: () => named(byText(text, within)) },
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

    aim(mustScroll) {
      if (obstacle(chosen)) return obstacle(chosen);
      const inView = !mustScroll && pointFor(chosen);
      if (inView) return ready(inView);
      for (const surface of [chosen, ...visibleLabels(chosen)]) {
        centre(surface);
        const point = pointFor(chosen);
        if (point) return ready(point);
      }
      return not('the target is covered by another element');
    },

    // A point of an inner frame, as this document sees it.
    through({ x, y }, owner) {
      const box = owner.getBoundingClientRect(), style = getComputedStyle(owner);
      const point = {
        x: box.left + (owner.clientLeft + parseFloat(style.paddingLeft) + x) * box.width / owner.offsetWidth,
        y: box.top + (owner.clientTop + parseFloat(style.paddingTop) + y) * box.height / owner.offsetHeight,
      };
      const isReached = isVisible(owner) && hitAt(point) === owner;
      return isReached ? ready(point) : not("the target's frame is hidden or covered");
    },

    isHovered: () => !!document.querySelector(':root:hover'),

    focus({ toType, clear }) {
      const field = control();
      if (obstacle(field)) return obstacle(field);
      if (toType && field.readOnly) return not('the target is read-only');
      if (toType && is(field, TEXTLESS)) return not('the target takes no text');
      isSecret(field);
      let host = field;
      while (host.isContentEditable && host.parentElement?.isContentEditable) host = host.parentElement;
      host.focus();
      const isFocused = host.getRootNode().activeElement === host || host === document.body;
      if (!isFocused) return not('the target does not take the focus');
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

    // False, with nothing changed, if the value is not in the picker's standard form.
    pick(value) {
      const field = control(), trial = field.cloneNode();
      trial.value = value;
      if (folded(trial.value) !== folded(value)) return false;
      field.value = value;
      announce(field);
      return true;
    },

    offers(values) {
      if (control().localName !== 'select') return not('the target is not a select');
      if (values.length > 1 && !control().multiple) return not('the target takes only one value');
      if (!options(values).every(Boolean)) return not('the target has no such option');
      return obstacle(control()) ?? ready(true);
    },

    select(values) {
      const field = control(), wanted = options(values);
      field.selectedIndex = -1;
      wanted.forEach(option => option.selected = true);
      const selected = [...field.selectedOptions].map(option => option.value.slice(0, 2000));
      announce(field);
      return selected;
    },

    // Whether files can be handed to it. If not, it is to be clicked, and to ask for them.
    takesFiles(count) {
      if (!control().matches('input[type=file]')) return ready(false);
      chosen = control();
      if (count > 1 && !chosen.multiple) return not('the target takes only one file');
      return isDisabled(chosen) ? not('the target is disabled') : ready(true);
    },

    scroll({ direction, pixels, hasTarget }) {
      if (direction === 'into_view') {
        centre(visibleLabels(chosen)[0] ?? chosen);
        return Math.round(scrollY);
      }
      const pane = scroller(hasTarget ? chosen : null);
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
