"""Top-N lists from a log of views, plays or purchases, with no services.

```python
from fitmill.events import fit

model = fit(frame)  # columns: user, item, and perhaps time, amount and event
model.recommend(users, n=10)
```
"""

from typing import TYPE_CHECKING

from fitmill.core.lazy import lazy_exports

if TYPE_CHECKING:
    from fitmill.events.api import fit
    from fitmill.events.model import EventsModel

__all__ = ["EventsModel", "fit"]
__getattr__, __dir__ = lazy_exports(__name__, EventsModel="model", fit="api")
