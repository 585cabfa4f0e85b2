"""Rating prediction and recommendation: arrays and tables in and out, with no files or services.

```python
from fitmill.ratings import fit

model = fit(frame)  # columns: user, item, rating
model.predict(users, items)
model.recommend(users, n=10)
```
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fitmill.ratings.api import fit

__all__ = ["fit"]


def __getattr__(name: str) -> Any:
    """`fit` loads numba and SciPy, which reading a file or a saved model does not need."""
    if name == "fit":
        from fitmill.ratings.api import fit

        return fit
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
