"""Finds the dashboard's elements by their accessible names."""


def get_card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def click_button(scope, name):
    get_button(scope, name).click()
