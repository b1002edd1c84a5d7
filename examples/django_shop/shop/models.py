from django.db import models


class Product(models.Model):
    cents = models.IntegerField()


class Order(models.Model):
    customer = models.TextField()


class Line(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, related_name="lines")
    product = models.ForeignKey(Product, models.PROTECT)


class Invoice(models.Model):
    order = models.OneToOneField(Order, models.CASCADE)
    cents = models.IntegerField()
