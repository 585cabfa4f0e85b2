"""Rating prediction and recommendation, with no services.

```python
from fitmill.ratings import fit

model = fit(frame)  # columns: user, item, rating
model.predict(users, items)
model.recommend(users, n=10)
```
"""

from typing import TYPE_CHECKING

from fitmill.core.lazy import lazy_exports

if TYPE_CHECKING:
    from fitmill.ratings.algorithms.base import Algorithm, IterativeAlgorithm
    from fitmill.ratings.api import fit
    from fitmill.ratings.data import Ratings
    from fitmill.ratings.model import RatingsModel

__all__ = ["Algorithm", "IterativeAlgorithm", "Ratings", "RatingsModel", "fit"]
__getattr__, __dir__ = lazy_exports(
    __name__,
    Algorithm="algorithms.base",
    IterativeAlgorithm="algorithms.base",
    Ratings="data",
    RatingsModel="model",
    fit="api",
)
