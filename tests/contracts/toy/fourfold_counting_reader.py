from fourfold import GradedReader


class CountReader(GradedReader):
    quality_title = "Closeness of the count"

    def quality(self, prediction: int, truth: int) -> float:
        return 1 / (1 + abs(int(prediction) - truth))
