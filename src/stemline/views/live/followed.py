"""Followed objects on the live page."""

from stemline.core.state import State
from stemline.views.followed import Objects
from stemline.views.live.page import Scene

WORDS = {State.TRACKED: "tracked", State.OCCLUDED: "hidden", State.LOST: "lost"}


def followed_scene(objects: Objects) -> Scene:
    shapes, rows = [], []
    for number, (box, confidence, state) in objects.items():
        is_seen = state is State.TRACKED
        tone, title = "leave" if is_seen else "cut", f"{number} {WORDS[state]}"
        shapes.append({"box": box, "tone": tone, "is_hidden": not is_seen, "text": str(number) if is_seen else title})
        rows.append({"title": title, "text": f"Confidence {confidence:.0%}", "tone": tone, "object_id": number})
    lost = [str(number) for number, (_, _, state) in objects.items() if state is State.LOST]
    advice = f"Object {', '.join(lost)} cannot be found. Drag a new box, or stop following it."
    return {
        "shapes": shapes,
        "figures": [{"name": "In sight", "value": f"{sum(not one['is_hidden'] for one in shapes)} of {len(shapes)}"}],
        "rows": rows,
        "warning": ("Tracking lost", advice) if lost else None,
        "is_waiting": not objects,
        "actions": ["follow", "drop"],
        "prompt": f"Drag a tight box round {'another' if objects else 'an'} object to follow it.",
    }
